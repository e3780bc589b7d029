package manifests

import "context"

// Newer is Latest for a caller that polls. While last is still the newest it costs one listing, and returns last.
func (c *Checkpoints) Newer(ctx context.Context, last *Checkpoint) (*Checkpoint, error) {
	if last != nil {
		if sequence, err := c.newest(ctx); err != nil || sequence == last.Sequence {
			return last, err
		}
	}
	return c.Latest(ctx)
}
