package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionAndCompletionNeedNoConfiguration(t *testing.T) {
	u := newUser(t, nil).with("TARN_CONFIG=/missing", "TARN_MEMORY=much")
	line, _ := u.exits(0, "version")
	assert.Regexp(t, `^tarn \S+ \(commit \w+, `, line)
	assert.Contains(t, line, runtime.Version())
	same, _ := u.exits(0, "--version")
	assert.Equal(t, line, same)
	script, _ := u.exits(0, "completion", "zsh")
	assert.True(t, strings.HasPrefix(script, "#compdef tarn\n"))
	_, complaint := u.exits(2, "completion", "csh")
	assert.Contains(t, complaint, `"bash","zsh","fish"`)
}

func TestAVariableThatHoldsAVersionIsNotTheFlag(t *testing.T) {
	t.Setenv("TARN_VERSION", "1.2.3")
	assert.False(t, bool(mustParse(t, "sync").ShowVersion))
}

func TestBashCompletesCommandsFlagsAndValues(t *testing.T) {
	bin := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "tarn")))
	const tab = `eval "$(tarn completion bash)"; compopt() { echo "$2"; }
		COMP_LINE=$1 COMP_POINT=${#1}; _tarn tarn; echo "${COMPREPLY[@]}"`
	for line, want := range map[string]string{
		"tarn compl":                     "completion",
		"tarn --slot status sync --onc":  "--once",
		"tarn --athena status --onc":     "",
		"tarn --lake=s3://a/b tear":      "teardown",
		"tarn sync --log-format ":        "text json",
		"tarn sync --on-slot-loss=r":     "recopy",
		"tarn sync --config ":            "default",
		"tarn sync --memory ":            "",
		"tarn completion ":               "bash zsh fish",
		"tarn --help --version $(x) ver": "verify version",
	} {
		bash := exec.Command("bash", "-c", tab, "bash", line)
		bash.Env = newUser(t, nil).with("PATH=" + bin + ":" + os.Getenv("PATH")).env
		output, err := bash.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, want, strings.TrimSpace(string(output)), line)
	}
}
