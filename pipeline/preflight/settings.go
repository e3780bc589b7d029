package preflight

import (
	"encoding/json"

	"tarn/fault"
	"tarn/manifests"
	"tarn/source"
)

// Settings is what a checkpoint remembers of the selection.
type Settings struct {
	Selection source.Selection `json:"selection"`
	Guards    []source.Guard   `json:"guards,omitempty"`
}

// SettingsOf takes nil for a pipeline that has not begun.
func SettingsOf(checkpoint *manifests.Checkpoint) (Settings, error) {
	var s Settings
	if checkpoint == nil || checkpoint.Settings == nil {
		return s, nil
	}
	if err := json.Unmarshal(checkpoint.Settings, &s); err != nil {
		return s, fault.Operator.Errorf("the settings in checkpoint %d are damaged: remove it and run `tarn reset --yes`: %w",
			checkpoint.Sequence, err)
	}
	return s, nil
}
