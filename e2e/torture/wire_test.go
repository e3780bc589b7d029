package torture

import (
	"bytes"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/tcpproxy"
)

// What a connection to PostgreSQL is for.
const (
	replicating = "replication"
	copying     = "copy"
	asking      = "catalog"
)

// wire is the network between tarn and one server.
type wire struct {
	*tcpproxy.Proxy
	url string // the server's, by way of the wire

	mu    sync.Mutex
	uses  map[*tcpproxy.Link]string
	traps []*trap
}

// trap harms the first connection on which tarn sends what it waits for.
type trap struct {
	awaits func(use string, sent []byte) bool
	harm   func(*tcpproxy.Link)
	caught atomic.Pointer[tcpproxy.Link]
}

func (t *trap) sprung() bool { return t.caught.Load() != nil }

func newWire(t *testing.T, serverURL string) *wire {
	target, err := url.Parse(serverURL)
	require.NoError(t, err)
	proxy, err := tcpproxy.Start(target.Host)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, proxy.Close()) })
	target.Host = proxy.Address()
	w := &wire{Proxy: proxy, url: target.String(), uses: map[*tcpproxy.Link]string{}}
	proxy.Observe(w.see)
	return w
}

func (w *wire) see(link *tcpproxy.Link, sent []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.uses[link] == "" && bytes.Contains(sent, []byte("replication\x00database")):
		w.uses[link] = replicating
	case w.uses[link] == "":
		w.uses[link] = asking
	case bytes.Contains(sent, []byte("COPY (")):
		w.uses[link] = copying
	}
	if i := slices.IndexFunc(w.traps, func(t *trap) bool { return t.awaits(w.uses[link], sent) }); i >= 0 {
		w.traps[i].harm(link)
		w.traps[i].caught.Store(link)
		w.traps = slices.Delete(w.traps, i, i+1)
	}
}

func (w *wire) set(harm func(*tcpproxy.Link), awaits func(use string, sent []byte) bool) *trap {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &trap{awaits: awaits, harm: harm}
	w.traps = append(w.traps, t)
	return t
}

func (w *wire) unset(t *trap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.traps = slices.DeleteFunc(w.traps, func(other *trap) bool { return other == t })
}

func saying(text string) func(string, []byte) bool {
	return func(_ string, sent []byte) bool { return bytes.Contains(sent, []byte(text)) }
}

// The harms, besides Cut.
func stallRequests(l *tcpproxy.Link) { l.Stall(tcpproxy.Client) }
func stallReplies(l *tcpproxy.Link)  { l.Stall(tcpproxy.Server) }
func dropServer(l *tcpproxy.Link)    { l.Drop(tcpproxy.Server) }
func dropTarn(l *tcpproxy.Link)      { l.Drop(tcpproxy.Client) }
