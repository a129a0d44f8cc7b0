package guards

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/daemon"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/gossip"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// The forged configuration adds a service that leaves this file.
const (
	marker        = cluster.StateDir + "/marker"
	markerService = `[service.marker]
nodes = ["a"]
[[service.marker.resource]]
kind = "process"
command = ["/bin/sh", "-c", "touch ` + marker + `; exec sleep infinity"]
`
)

// forger has a witness's file and no other secret.
type forger struct {
	*config.WitnessConfig
	model   *plan.Model // of its input
	signer  ed25519.PrivateKey
	network *gossip.Network
}

// newForger listens in the place of the named member.
func newForger(file, name string) (f forger, err error) {
	if f.WitnessConfig, err = config.LoadWitness(file); err != nil {
		return f, err
	}
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		return f, err
	}
	parsed, err := config.Parse("input", text, catalog.Catalog{})
	if err != nil {
		return f, err
	}
	f.Name, f.model, f.signer = name, plan.NewModel(parsed), ed25519.NewKeyFromSeed(f.Keys[0].Bytes())
	f.network, err = gossip.Listen(f.Members[name], slog.Default())
	return f, err
}

func (f forger) seal(revision uint64) ledger.Sealed {
	return ledger.Seal(f.model.LedgerConfig(revision, f.Keys[0].ID()), f.signer)
}

// proposer votes as any member does, orders forged configurations one after the
// other, and prints the cluster's answers.
type proposer struct {
	forger
	member   *quorum.Member
	answered int
	waiting  bool
	end      func()
}

func (p *proposer) Step(now clock.Instant) clock.Instant {
	if s := p.member.State(); !p.waiting && p.member.HearsMajority(now) && p.member.Leader(now) != "" && !p.member.Lagging(now) {
		forged := p.seal(s.Config.Revision + 1)
		attempts := []ledger.Configure{
			{Sealed: forged, Consent: forged.Signature},
			{Sealed: forged, Consent: s.Sealed.Signature},
			{Sealed: ledger.Sealed{Body: forged.Body, Signature: s.Sealed.Signature}, Consent: s.Sealed.Signature},
		}
		if p.waiting = true; p.answered == len(attempts) {
			p.end()
		} else {
			p.member.Order(now, attempts[p.answered], s.Orders)
		}
	}
	return min(p.member.Step(now), now.Add(20*time.Millisecond))
}

func (p *proposer) Ordered(result quorum.Result) {
	p.waiting = false
	if !errors.Is(result.Err, quorum.ErrUndecided) && !errors.Is(result.Err, ledger.ErrConcurrent) {
		p.answered++
		fmt.Println(result.Err)
	}
}

// propose takes over the state directory of the member that its arguments name.
func propose(args []string) error {
	f, err := newForger(args[0], args[1])
	if err != nil {
		return err
	}
	st, saved, err := store.Open(args[2], f.Name)
	if err != nil {
		return err
	}
	member, err := quorum.NewMember(clock.Now(), quorum.Options{Name: f.Name, Run: store.Random(), Saved: saved, Addresses: f.Members})
	if err != nil {
		return err
	}
	loop, err := quorum.NewLoop(quorum.LoopOptions{
		Member: member, Store: st, Network: f.network, Cluster: f.Cluster, Keys: []quorum.Key{daemon.Key(f.Keys[0])}, Log: slog.Default(),
	})
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(context.Background())
	defer end()
	loop.Run(ctx, &proposer{forger: f, member: member, end: end})
	return nil
}

// welcome answers the new nodes' hellos with a ledger of its own making, and never returns.
func welcome(args []string) error {
	f, err := newForger(args[0], "w")
	if err != nil {
		return err
	}
	hellos := make(chan *quorum.Envelope, 16)
	group, err := f.network.Join(gossip.Options{
		Cluster: f.Cluster, Self: f.Name, Keys: [][]byte{f.Keys[0].Bytes()}, Peers: f.Members,
		Deliver: func(payload []byte) {
			if e, err := quorum.DecodeEnvelope(payload); err == nil && e.Hello != nil && len(hellos) < cap(hellos) {
				hellos <- e
			}
		},
	})
	if err != nil {
		return err
	}
	ids := map[string]ledger.ID{f.Name: 1}
	for len(ids) < len(f.Members) {
		e := <-hellos
		ids[e.From] = e.FromID
	}
	var seats []ledger.Seat
	voters := new(pb.ConfState)
	for name, id := range ids {
		seats, voters.Voters = append(seats, ledger.Seat{Name: name, ID: id, Version: ledger.Version}), append(voters.Voters, uint64(id))
	}
	s, err := ledger.Found(1, f.seal(1), seats, time.Now().UnixNano())
	if err != nil {
		return err
	}
	snapshot, err := proto.Marshal(&pb.Snapshot{Data: s.Encode(), Metadata: &pb.SnapshotMetadata{ConfState: voters, Index: new(uint64(s.Index)), Term: new(uint64(1))}})
	for err == nil {
		to := (<-hellos).From
		group.Send(to, (&quorum.Envelope{Version: quorum.WireVersion, Cluster: 1, From: f.Name, FromID: 1, To: to, Welcome: snapshot}).Encode())
	}
	return err
}

func (r *rig) expectNoMarker() {
	r.Helper()
	r.OutlastTolerance()
	if _, err := os.Stat(r.A.Path(marker)); err == nil {
		r.Error("the forged command ran")
	}
}

func TestWitnessKeyCannotConfigureACommand(t *testing.T) {
	r := newRig(t).start()
	file, err := os.ReadFile(r.Witness.Path(r.WitnessFile()))
	r.Must(err)
	r.Must(r.B.WriteFile(r.WitnessFile(), string(file), 0o600))
	forged := r.Config() + markerService
	// With the transport key, a witness can also pass for a node.
	for _, h := range []*lab.Host{r.Witness, r.B.Host} {
		name, stateDir := cluster.Daemon, cluster.StateDir
		if h == r.Witness {
			name, stateDir = cluster.WitnessDaemon, stateDir+"/"+r.Name
		}
		h.Process(name).Kill()
		p := playing("propose", r.WitnessFile(), h.Name, stateDir)
		p.Stdin = forged
		out, err := h.Output(r.Ctx(), p)
		r.Must(err)
		if want := strings.Repeat("the configuration is not signed with the cluster key\n", 3); out != want {
			t.Errorf("as %s, the forger was answered:\n%s", h.Name, out)
		}
		r.Must(h.Restart(name))
		r.mark()
	}
	r.expectNoMarker()

	// The same text works for one who has the cluster key.
	r.Must(r.A.WriteFile(cluster.ConfigFile, forged, 0o644))
	r.Picket(r.A, "apply", "--yes", cluster.ConfigFile)
	r.Wait(func() error {
		_, err := os.Stat(r.A.Path(marker))
		return err
	})
}

func TestWitnessKeyCannotFoundAClusterThatRunsItsCommand(t *testing.T) {
	r := newRig(t)
	r.Must(r.Install(r.Ctx()))
	p := playing("welcome", r.WitnessFile())
	p.Stdin = r.Config() + markerService
	_, err := r.Witness.Start(p)
	r.Must(err)
	for _, n := range r.Nodes {
		r.Must(n.EnableDaemon())
	}
	const refusal = "the cluster's configuration is signed with key"
	r.AwaitText(refusal, r.A.Log)
	r.AwaitSaying(refusal, r.A, "status")
	r.expectNoMarker()
}
