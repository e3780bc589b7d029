package tcpproxy_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/internal/tcpproxy"
)

// line returns a proxy and both ends of a connection through it.
func line(t *testing.T) (proxy *tcpproxy.Proxy, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	proxy, err = tcpproxy.Start(listener.Addr().String())
	require.NoError(t, err)
	client, err = net.Dial("tcp", proxy.Address())
	require.NoError(t, err)
	server, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, proxy.Close())
		client.Close()
		server.Close()
	})
	send(t, client)
	receive(t, server)
	return proxy, client, server
}

func send(t *testing.T, conn net.Conn) {
	_, err := conn.Write([]byte("word"))
	require.NoError(t, err)
}

func receive(t *testing.T, conn net.Conn) {
	word := make([]byte, 4)
	_, err := io.ReadFull(conn, word)
	require.NoError(t, err)
	require.Equal(t, "word", string(word))
}

func TestDelayHoldsBytesInEachDirection(t *testing.T) {
	proxy, client, server := line(t)
	proxy.SetDelay(20 * time.Millisecond)
	start := time.Now()
	send(t, client)
	receive(t, server)
	send(t, server)
	receive(t, client)
	require.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)
}

func TestStallHoldsOneDirectionAndLosesNothing(t *testing.T) {
	proxy, client, server := line(t)
	link := proxy.Links()[0]
	link.Stall(tcpproxy.Server)
	send(t, server)
	require.Eventually(t, func() bool { return link.Withheld() == 1 }, time.Minute, time.Millisecond)
	send(t, client)
	receive(t, server)
	link.Resume()
	receive(t, client)
}

func TestOnlyTheDroppedEndLearnsOfIt(t *testing.T) {
	proxy, client, server := line(t)
	proxy.Links()[0].Drop(tcpproxy.Server)
	_, err := server.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	send(t, client)
	require.NoError(t, client.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = client.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
