//go:build kubernetes

package kubernetes

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/blackbox"
	"tarn/internal/daemon"
	"tarn/internal/tools"
)

// cluster is etcd and kube-apiserver on loopback.
type cluster struct {
	t               *testing.T
	bin, dir        string
	address, secret string
}

func startCluster(t *testing.T) *cluster {
	bin, err := tools.Kubernetes()
	require.NoError(t, err)
	c := &cluster{t: t, bin: bin, dir: t.TempDir(), secret: rand.Text()}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	signing := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	require.NoError(t, os.WriteFile(c.dir+"/signing.key", signing, 0o600))
	require.NoError(t, os.WriteFile(c.dir+"/tokens.csv", []byte(c.secret+",admin,1,system:masters\n"), 0o600))
	require.NoError(t, os.WriteFile(c.dir+"/kubeconfig", nil, 0o600)) // keeps kubectl from the user's own clusters

	var etcd string
	require.NoError(t, daemon.OnFreePorts(2, func(ports []int) error {
		etcd = daemon.Address(ports[0])
		peer := "http://" + daemon.Address(ports[1])
		return c.serve(listens(etcd), "etcd", "--listen-client-urls=http://"+etcd, "--advertise-client-urls=http://"+etcd,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	}))
	require.NoError(t, daemon.OnFreePorts(1, func(ports []int) error {
		c.address = daemon.Address(ports[0])
		return c.serve(c.ready, "kube-apiserver", "--etcd-servers=http://"+etcd, "--cert-dir=.",
			"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(ports[0]),
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
			"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-issuer=https://"+c.address,
			"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key")
	}))
	return c
}

func (c *cluster) serve(ready func(context.Context) error, program string, args ...string) error {
	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	cmd.Dir = c.dir
	server, err := daemon.Start(cmd, filepath.Join(c.dir, program+".log"), syscall.SIGKILL, ready)
	if err == nil {
		c.t.Cleanup(func() { require.NoError(c.t, server.Stop(syscall.SIGKILL)) })
	}
	return err
}

func listens(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}
}

func (c *cluster) ready(ctx context.Context) error {
	err := listens(c.address)(ctx)
	if err == nil {
		_, err = c.kubectl("", "get", "--raw=/readyz")
	}
	return err
}

func (c *cluster) kubectl(input string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(c.bin, "kubectl"), append([]string{
		"--kubeconfig=" + c.dir + "/kubeconfig", "--cache-dir=" + c.dir, "--server=https://" + c.address,
		"--certificate-authority=" + c.dir + "/apiserver.crt", "--token=" + c.secret,
		"--namespace=tarn", "--warnings-as-errors",
	}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := blackbox.Output(cmd)
	return string(output), err
}

func (c *cluster) must(args ...string) string {
	c.t.Helper()
	output, err := c.kubectl("", args...)
	require.NoError(c.t, err, "kubectl %v", args)
	return output
}
