package witness

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/quorum/store"
)

// The tests have a loopback interface to themselves, and take turns on its ports.
func TestMain(m *testing.M) { nstest.Main(m) }

const here, there = "127.0.0.1:7846", "127.0.0.1:7847"

type rig struct {
	*testing.T
	*Witness
}

// serve returns a witness with a seat in each cluster, all on one port.
func serve(t *testing.T, clusters ...string) rig {
	t.Helper()
	r := rig{t, New(t.TempDir(), t.TempDir(), slog.New(slog.DiscardHandler))}
	t.Cleanup(r.Close)
	for _, name := range clusters {
		r.write(name+".toml", fileOf(name, here, 1))
	}
	r.reload(len(clusters), "")
	return r
}

func fileOf(cluster, address string, key byte) string {
	return fmt.Sprintf("cluster = %q\nname = \"w\"\nkeys = [\"transport:%s\"]\n[members]\na = [\"127.0.0.2\"]\nb = [\"127.0.0.3\"]\nw = [%q]\n",
		cluster, base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{key}, 32)), address)
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) path(name string) string { return filepath.Join(r.configDir, name) }

func (r rig) write(name, text string) {
	r.Helper()
	r.must(os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r rig) seat(name string) *seat { return r.seats[r.path(name)] }

// reload expects that many clusters afterwards, and an error with the complaint, if one is given.
func (r rig) reload(clusters int, complaint string) {
	r.Helper()
	err := r.Reload()
	if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
		r.Errorf("want the complaint %q, got %v", complaint, err)
	}
	if got := r.Clusters(); got != clusters {
		r.Fatalf("it serves %d clusters, want %d", got, clusters)
	}
}

func (r rig) expectListening(address string, want bool) {
	r.Helper()
	conn, err := net.Dial("tcp", address)
	if err == nil {
		defer conn.Close()
	}
	if want && err != nil || !want && !errors.Is(err, syscall.ECONNREFUSED) {
		r.Errorf("listening on %s should be %v, and a connection gives %v", address, want, err)
	}
}

func TestPortIsHeldUntilItsLastClusterGoes(t *testing.T) {
	r := serve(t, "one", "two")
	r.must(os.Remove(r.path("one.toml")))
	r.reload(1, "")
	r.expectListening(here, true)
	r.must(os.Remove(r.path("two.toml")))
	r.reload(0, "")
	r.expectListening(here, false)
}

func TestOnlyVisibleTOMLFilesCount(t *testing.T) {
	r := serve(t, "one")
	for _, name := range []string{".#two.toml", "two.toml~", "two.toml.dpkg-old", "README"} {
		r.write(name, fileOf("two", here, 2))
	}
	r.reload(1, "")
}

func TestRenamedFileKeepsItsVote(t *testing.T) {
	r := serve(t, "one")
	id := r.seat("one.toml").loop.Member.ID()
	r.must(os.Rename(r.path("one.toml"), r.path("renamed.toml")))
	r.reload(1, "")
	if now := r.seat("renamed.toml").loop.Member.ID(); now != id {
		t.Errorf("its identity went from %v to %v", id, now)
	}
}

func TestNewKeysAreTakenWithoutLeavingTheSeat(t *testing.T) {
	r := serve(t, "one")
	before := r.seat("one.toml")
	r.write("one.toml", fileOf("one", here, 2))
	r.reload(1, "")
	if now := r.seat("one.toml"); now != before || now.loop.Keys[0].Secret[0] != 2 {
		t.Errorf("same seat: %v, key: %x", now == before, now.loop.Keys[0].Secret)
	}
}

func TestBadFileChangesNothing(t *testing.T) {
	for name, tc := range map[string]struct{ file, text, complaint string }{
		"new and malformed":        {"bad.toml", "cluster = [", "bad.toml"},
		"emptied":                  {"one.toml", "", "the file is empty"},
		"a node's":                 {"one.toml", "[cluster]\nname = \"one\"\n", "a node's configuration"},
		"a copy":                   {"a-copy.toml", fileOf("one", here, 2), "need different names"},
		"turned into a copy":       {"one.toml", fileOf("two", here, 2), "need different names"},
		"port of another program":  {"one.toml", fileOf("one", there, 1), "stop the program that uses the port"},
		"another witness's":        {"one.toml", strings.NewReplacer(`"w"`, `"v"`, "w =", "v =").Replace(fileOf("one", here, 1)), "the state of w"},
		"a path as cluster's name": {"bad.toml", fileOf("../up", here, 1), "bad.toml"},
	} {
		t.Run(name, func(t *testing.T) {
			r := serve(t, "one", "two")
			taken, err := net.Listen("tcp", there)
			r.must(err)
			defer taken.Close()
			other := r.seat("two.toml")
			r.write(tc.file, tc.text)
			r.reload(2, tc.complaint)
			if c := r.seat("one.toml").config; c.Cluster != "one" || c.Name != "w" || c.Listen[0] != here {
				t.Errorf("the first cluster is now served as %+v", c)
			}
			if r.seat("two.toml") != other {
				t.Error("the second cluster was interrupted")
			}
		})
	}
}

func TestAllClustersMoveToAnOverlappingAddressInOneReload(t *testing.T) {
	r := serve(t, "one", "two")
	for _, name := range []string{"one", "two"} {
		r.write(name+".toml", "listen = [\":7846\"]\n"+fileOf(name, here, 1))
	}
	r.reload(2, "")
	r.expectListening("127.0.0.9:7846", true)
}

func TestDamagedStateCostsOnlyItsOwnCluster(t *testing.T) {
	r := serve(t, "one", "two")
	r.Close()
	file := filepath.Join(r.stateDir, "one", store.FileName)
	r.must(os.WriteFile(file, []byte("damage"), 0o600))
	r.reload(1, file+" is damaged")
	r.must(os.Remove(file))
	r.reload(2, "")
}

func TestUnreadableDirectoryKeepsEverySeat(t *testing.T) {
	r := serve(t, "one")
	r.must(os.RemoveAll(r.configDir))
	r.reload(1, "read the list of clusters")
}

func TestCommandRefusesToStartWithNoCluster(t *testing.T) {
	cmd := Command()
	cmd.SetArgs([]string{"--config-dir", t.TempDir(), "--state-dir", t.TempDir()})
	if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "picket witness-config") {
		t.Errorf("want an error with the remedy, got %v", err)
	}
}
