// Package faults fails each call of each kind of work in turn, and damages each kind of file.
package faults

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	errInjected = errors.New("injected fault")
	errDead     = errors.New("the process has died")
)

// manner is how a call fails.
type manner string

const (
	refused manner = "refused"
	lost    manner = "applied with the reply lost"
	died    manner = "applied just before the process dies"
)

// service is what a call goes to.
type service int

const (
	toStore service = iota
	toCatalog
)

// strike fails the nth call to one service. Once the process has died, no call reaches either.
// The zero value fails none.
type strike struct {
	service service
	manner  manner
	nth     int

	mu    sync.Mutex
	count int
	calls []string
}

func (s *strike) do(to service, name string, call func() error) error {
	s.mu.Lock()
	dead := s.manner == died && s.count >= s.nth
	if s.calls = append(s.calls, name); to == s.service {
		s.count++
	}
	hit := to == s.service && s.count == s.nth
	s.mu.Unlock()
	switch {
	case dead:
		return errDead
	case hit && s.manner == refused:
		return errInjected
	case hit:
		return cmp.Or(errInjected, call())
	}
	return call()
}

// outcome reports whether the work came as far as the nth call, and lists its calls.
func (s *strike) outcome() (struck bool, calls string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count >= s.nth, strings.Join(s.calls, "\n")
}

// front stands before a catalog, and puts its requests through a strike.
type front struct {
	url    string
	strike atomic.Pointer[strike]
}

func newFront(t *testing.T, catalog string) *front {
	target, err := url.Parse(catalog)
	require.NoError(t, err)
	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, s := httptest.NewRecorder(), f.strike.Load()
		err := s.do(toCatalog, r.Method+" "+r.URL.Path, func() error { proxy.ServeHTTP(reply, r); return nil })
		switch {
		case errors.Is(err, errDead): // a refusal that no client waits out
			w.Header().Set("X-Amzn-Errortype", "AccessDeniedException")
			w.WriteHeader(http.StatusForbidden)
		case err != nil && s.manner == refused:
			w.WriteHeader(http.StatusServiceUnavailable)
		case err != nil:
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			w.Header().Set("X-Amzn-Errortype", reply.Header().Get("X-Amzn-Errortype"))
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Bytes())
		}
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}
