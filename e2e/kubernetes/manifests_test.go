//go:build kubernetes

// Package kubernetes gives the manifests to a real API server. It has no nodes, so no pod runs. See `make kubernetes`.
package kubernetes

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const manifests = "../../deploy/kubernetes"

type template struct {
	Spec json.RawMessage
}

type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Template    template
		JobTemplate struct{ Spec struct{ Template template } }
	}
}

func TestAnAPIServerAcceptsTheManifests(t *testing.T) {
	c := startCluster(t)
	c.must("create", "namespace", "tarn")
	c.must("label", "namespace", "tarn",
		"pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	c.must("create", "serviceaccount", "default")

	t.Log(c.must("apply", "--validate=strict", "--kustomize", manifests))
	c.must("create", "job", "again", "--from=cronjob/tarn-backfill")
	paths, err := filepath.Glob(manifests + "/*.yaml")
	require.NoError(t, err)
	for _, path := range paths {
		if filepath.Base(path) != "kustomization.yaml" {
			c.must("apply", "--validate=strict", "--filename", path)
		}
	}

	// The level is enforced only on pods, and no controller is here to make them.
	var found struct{ Items []object }
	require.NoError(t, json.Unmarshal([]byte(c.must("get", "deployments,jobs,cronjobs", "--output=json")), &found))
	require.GreaterOrEqual(t, len(found.Items), 4)
	for _, workload := range found.Items {
		spec := string(workload.Spec.Template.Spec) + string(workload.Spec.JobTemplate.Spec.Template.Spec)
		admit := func(spec string) error {
			_, err := c.kubectl(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": `+spec+"}",
				"create", "--validate=strict", "--dry-run=server", "--filename=-")
			return err
		}
		require.NoError(t, admit(spec), workload.Metadata.Name)
		t.Logf("admitted a pod of %s %s", workload.Kind, workload.Metadata.Name)
		// These show that both checks are on.
		require.ErrorContains(t, admit(strings.ReplaceAll(spec, "RuntimeDefault", "Unconfined")), "is forbidden")
		require.ErrorContains(t, admit(strings.ReplaceAll(spec, `"args"`, `"arguments"`)), "unknown field")
	}
}
