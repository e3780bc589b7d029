package torture

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// smallDisk returns a folder on a file system of 24 MiB, or says why this system allows none. It is mounted in a
// namespace of its own, which ends with the test, and reached through the process that holds that.
func smallDisk(t *testing.T) (string, error) {
	dir := t.TempDir()
	args := []string{"--mount", "sh", "-c", `mount -t tmpfs -o size=24m tarn "$0" && echo mounted && exec cat`, dir}
	if os.Geteuid() != 0 {
		args = append([]string{"--user", "--map-root-user"}, args...)
	}
	holder := exec.Command("unshare", args...)
	var complaint bytes.Buffer
	holder.Stderr = &complaint
	input, err := holder.StdinPipe()
	require.NoError(t, err)
	output, err := holder.StdoutPipe()
	require.NoError(t, err)
	if err := holder.Start(); err != nil {
		return "", err
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return "", fmt.Errorf("%w: %s", holder.Wait(), &complaint)
	}
	t.Cleanup(func() {
		require.NoError(t, input.Close())
		require.NoError(t, holder.Wait())
	})
	disk := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
	_, err = os.Stat(disk)
	return disk, err
}

// fill takes all the room that a disk has now.
func fill(t *testing.T, disk string) {
	ballast, err := os.OpenFile(filepath.Join(disk, "ballast"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer ballast.Close()
	for block := make([]byte, 256<<10); err == nil; {
		_, err = ballast.Write(block)
	}
	require.ErrorContains(t, err, noSpace)
}

const noSpace = "no space left on device"

func makeRoom(t *testing.T, disk string) {
	require.NoError(t, os.Remove(filepath.Join(disk, "ballast")))
}

// A damage fails if tarn has just removed the file.
type damage func(random *rand.Rand, path string, size int64) error

func deleteFile(_ *rand.Rand, path string, _ int64) error { return os.Remove(path) }

func cutShort(random *rand.Rand, path string, size int64) error {
	return os.Truncate(path, random.Int64N(size))
}

func corrupt(random *rand.Rand, path string, size int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	at, b := random.Int64N(size), []byte{0}
	if _, err = file.ReadAt(b, at); err == nil {
		b[0] ^= 1 << random.IntN(8)
		_, err = file.WriteAt(b, at)
	}
	return err
}
