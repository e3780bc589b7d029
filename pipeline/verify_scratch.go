package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const scratchPrefix = "verify-"

// scratch is a folder in the cache that lasts as long as its process holds the lock on the file beside it.
type scratch struct {
	path string
	lock *flock.Flock
}

func scratchAt(path string) *scratch { return &scratch{path, flock.New(path + ".lock")} }

func (p *Pipeline) newScratch() (*scratch, error) {
	p.removeAbandonedScratch()
	s := scratchAt(filepath.Join(p.cacheDir(), scratchPrefix+newID()))
	err := os.MkdirAll(p.cacheDir(), 0o700)
	if err == nil {
		err = s.lock.Lock()
	}
	if err == nil {
		err = os.Mkdir(s.path, 0o700)
	}
	if err != nil {
		s.remove()
		return nil, fmt.Errorf("make a scratch folder: %w", err)
	}
	return s, nil
}

// remove reports nothing, since the folder holds nothing that is needed.
func (s *scratch) remove() {
	_ = os.RemoveAll(s.path)
	_ = s.lock.Close()
	_ = os.Remove(s.lock.Path())
}

// removeAbandonedScratch removes the folders of processes that were killed.
func (p *Pipeline) removeAbandonedScratch() {
	entries, _ := os.ReadDir(p.cacheDir()) // the cache may be missing at any time
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), scratchPrefix) {
			s := scratchAt(filepath.Join(p.cacheDir(), entry.Name()))
			if abandoned, _ := s.lock.TryLock(); abandoned {
				s.remove()
			}
		}
	}
}
