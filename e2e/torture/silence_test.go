package torture

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
	"tarn/internal/tcpproxy"
)

// wired returns a pipeline that reaches its server over a wire.
func wired(t *testing.T, direct *rig.Pipeline) (*rig.Pipeline, *wire) {
	w, p := newWire(t, direct.URL), *direct
	p.Source = w.url + impatient
	return &p, w
}

func TestNoSilentConnectionToTheSourceHangs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		at   string
		harm func(*tcpproxy.Link)
	}{
		{"idle_session_timeout = 0", dropServer}, {"pg_try_advisory_lock", stallReplies}, {"IDENTIFY_SYSTEM", dropTarn},
		{"pg_publication_rel", dropServer}, {"CREATE_REPLICATION_SLOT", stallReplies},
		{"SET TRANSACTION SNAPSHOT", stallRequests}, {"COPY (", stallReplies}, {"COPY (", dropServer},
		{"START_REPLICATION", stallReplies},
	} {
		t.Run(c.at, func(t *testing.T) {
			p, wire := wired(t, small(t))
			trap := wire.set(c.harm, saying(c.at))
			sync := p.Follow()
			sync.Eventually("the connection is harmed", trap.sprung)
			mirrors(p, sync)
		})
	}
}

func TestVerifyFailsOnASilentStream(t *testing.T) {
	p, wire := wired(t, small(t))
	p.Eventually("a first sync", func() bool { return p.Run("sync", "--once").Code == 0 })
	trap := wire.set(stallReplies, saying("START_REPLICATION"))
	p.Eventually("verify gets as far as the stream", func() bool {
		complaint := p.Exits(1, "verify").Stderr
		if trap.sprung() {
			require.Contains(t, complaint, "gone silent")
		}
		return trap.sprung()
	})
}

func TestSilenceIsWaitedOutWhileTheServerWorks(t *testing.T) {
	p, wire := wired(t, small(t))
	open := p.Connect("app")
	require.NoError(t, open.PgConn().Exec(t.Context(), "BEGIN; INSERT INTO t (n) VALUES (1)").Close())
	sync := p.Follow()
	for range 3 { // two bad answers would be the end
		sync.Eventually("tarn asks after the connection", wire.set(func(*tcpproxy.Link) {}, saying("'Client'")).sprung)
	}
	require.NoError(t, open.PgConn().Exec(t.Context(), "COMMIT").Close())
	mirrors(p, sync)
	require.NotRegexp(t, "create slot.*gone silent", sync.Log())
}

func TestLeaderThatFreezesBeforeItStreamsLosesTheLead(t *testing.T) {
	direct := small(t)
	p, wire := wired(t, direct)
	trap := wire.set(stallReplies, saying("IDENTIFY_SYSTEM"))
	frozen := p.Follow()
	frozen.Eventually("it has the lead", trap.sprung)
	frozen.Signal(syscall.SIGSTOP)
	mirrors(direct, direct.Follow())
}

func TestSilentLakeIsGivenUp(t *testing.T) {
	p := small(t)
	gate, env := newGate(t, p)
	p.Env = env
	traps := []*trap{
		gate.wire.set(stallReplies, saying(".parquet")), gate.wire.set(dropServer, saying(".parquet")),
	}
	p.Exec("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)") // so that both wait at once
	sync := p.Follow()
	for _, trap := range traps {
		sync.Eventually("a request goes unanswered", trap.sprung)
	}
	mirrors(p, sync)
}
