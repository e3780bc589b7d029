package main

import (
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type container struct {
	Image         string
	Command, Args []string
	Env           []struct{ Name, Value string }
	Resources     struct{ Limits struct{ Memory string } }
}

type workload struct {
	Template struct {
		Spec struct {
			Containers     []container
			InitContainers []container `yaml:"initContainers"`
		}
	}
	JobTemplate *struct{ Spec workload } `yaml:"jobTemplate"`
}

// readManifests returns the containers of every file, and the files and variables that ConfigMaps hold.
func readManifests(t *testing.T) (containers []container, files map[string]string) {
	paths, err := filepath.Glob("../../deploy/kubernetes/*.yaml")
	require.NoError(t, err)
	files = map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for decoder := yaml.NewDecoder(strings.NewReader(string(text))); ; {
			var object struct {
				Spec workload
				Data map[string]string
			}
			if err = decoder.Decode(&object); errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, path)
			if object.Spec.JobTemplate != nil {
				object.Spec = object.Spec.JobTemplate.Spec
			}
			pod := object.Spec.Template.Spec
			containers = append(append(containers, pod.Containers...), pod.InitContainers...)
			maps.Copy(files, object.Data)
		}
	}
	return containers, files
}

func TestTheManifestsGiveTarnWhatItAcceptsAndTheMemoryItExpects(t *testing.T) {
	containers, files := readManifests(t)
	require.GreaterOrEqual(t, len(containers), 3)
	variables := []string{variableOf("config")}
	for name := range flagsByKey(newParser(&flags{}).Model) {
		variables = append(variables, variableOf(name))
	}
	for key := range files {
		if strings.HasPrefix(key, "TARN_") {
			assert.Contains(t, variables, key)
		}
	}
	reference := regexp.MustCompile(`\$\(\w+\)`) // Kubernetes fills these in
	for _, c := range containers {
		t.Run(strings.Join(c.Args, " "), func(t *testing.T) {
			require.Equal(t, "tarn", c.Image)
			require.Empty(t, c.Command, "the image's entry point is tarn, and it has no shell")
			for _, variable := range c.Env {
				if strings.HasPrefix(variable.Name, "TARN_") {
					require.Contains(t, variables, variable.Name)
				}
				if variable.Name == variableOf("config") {
					require.Contains(t, files, path.Base(variable.Value))
					variable.Value = configPath(t, files[path.Base(variable.Value)])
				}
				t.Setenv(variable.Name, reference.ReplaceAllString(variable.Value, "1"))
			}
			for i, arg := range c.Args {
				c.Args[i] = reference.ReplaceAllString(arg, "1")
			}
			limit, err := humanize.ParseBytes(c.Resources.Limits.Memory)
			require.NoError(t, err)
			assert.Greater(t, size(limit), mustParse(t, c.Args...).Memory)
		})
	}
}

func TestTheUnitAndItsExampleSettingsParse(t *testing.T) {
	const root = "../../deploy/debian"
	unit, err := os.ReadFile(root + "/usr/lib/systemd/system/tarn.service")
	require.NoError(t, err)
	start := regexp.MustCompile(`(?m)^ExecStart=/usr/bin/tarn (.*)`).FindStringSubmatch(string(unit))
	require.NotNil(t, start)
	shipped := mustParse(t, strings.Fields(strings.ReplaceAll(start[1], " /etc/", " "+root+"/etc/"))...)
	assert.Empty(t, shipped.Source)

	examples, err := os.ReadFile(shipped.Config)
	require.NoError(t, err)
	enabled := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(string(examples), "$1")
	assert.NotEmpty(t, mustParse(t, "sync", "--config", configPath(t, enabled)).Source)
}
