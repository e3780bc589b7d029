// Package tcpproxy stands on loopback between clients and a server, and plays a network that is slow or faulty.
package tcpproxy

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections to one address.
type Proxy struct {
	listener net.Listener
	target   string
	delay    atomic.Int64
	observer atomic.Pointer[func(*Link, []byte)]
	running  sync.WaitGroup

	mu     sync.Mutex
	links  map[*Link]bool
	closed bool
}

// Start listens on a free port of loopback, and forwards to target, a host and port.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*Link]bool{}}
	p.running.Go(p.accept)
	return p, nil
}

// Address returns the host and port to connect to.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// SetDelay makes bytes take this long in each direction, so a round trip takes twice as long. Bytes that follow one
// another are under way together, as on a real line.
func (p *Proxy) SetDelay(oneWay time.Duration) { p.delay.Store(int64(oneWay)) }

// Observe has see called with whatever a client sends, before that is passed on. It may harm the link.
func (p *Proxy) Observe(see func(link *Link, sent []byte)) { p.observer.Store(&see) }

// Links returns the connections of which at least one end is open, oldest first.
func (p *Proxy) Links() []*Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Keys(p.links), func(a, b *Link) int { return a.opened.Compare(b.opened) })
}

// Close ends every connection and waits for that.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	for _, link := range p.Links() {
		link.Cut()
	}
	p.running.Wait()
	return err
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	link := newLink(p, client, server)
	p.mu.Lock()
	p.links[link] = true
	if p.closed {
		link.Cut()
	}
	p.mu.Unlock()

	link.run()

	p.mu.Lock()
	delete(p.links, link)
	p.mu.Unlock()
}
