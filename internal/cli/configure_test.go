package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

func TestApplyPreviewsAsksAndRestartsNothingElse(t *testing.T) {
	r := start(t, web+apitest.Process("old", ""))
	token := r.View().State.Service("web").Token
	r.edit("\n", "\r\n", "# a comment\r\n")
	r.picket("apply $DIR/next", 0, "no change")
	r.edit("service.old", "service.new", "[witness.x]\naddresses = [\"192.0.2.98\"]\n")
	r.picket("apply --dry-run $DIR/next", 0, "+ service new", "a stops old", "starts new", "x gets its vote once picket-witness runs")
	r.refused("apply $DIR/next", "no answer")
	r.picket("apply --yes $DIR/next", 0, "Revision 2 is in force", "new is running", "old is stopped and removed", "Still to come")
	saved, err := os.ReadFile(r.Dir + "/next")
	r.must(err)
	if r.picket("config show", 0) != string(saved) || r.View().State.Service("web").Token != token {
		t.Error("the file is not in force, or web was restarted")
	}
}

func TestApplyRefusesWhatIsUnsafe(t *testing.T) {
	r := start(t, web)
	for _, tc := range [][3]string{
		{`"test"`, `"other"`, "cannot be renamed"},
		{"/bin/true", "/nonexistent", "would not work on b"},
		{r.KeyFile, r.KeyFile + "2", "cluster run: picket key new"},
		{"prefer", "perfer", `did you mean "prefer"?`},
	} {
		r.edit(tc[0], tc[1], "")
		r.refused("apply --yes $DIR/next", tc[2])
	}
	r.picket("maintenance on web", 0)
	r.edit("/bin/true", "/bin/false", "")
	r.refused("apply --yes $DIR/next", "picket maintenance off web")
	r.picket("maintenance off web", 0)
	r.stdin = onRead(func() {
		if err := r.Order(t.Context(), ledger.Drain{Node: "b", On: true}, r.View().State.Orders); err != nil {
			t.Error(err)
		}
	})
	r.picket("apply $DIR/next", 1, "another operator")
}

func TestKeyTurnsOnlyOnceEveryMemberHasIt(t *testing.T) {
	r := start(t, web)
	old := r.View().State.Config.KeyID
	r.refused("key new $DIR/key", "exists")
	r.refused("key rotate", "in force already")
	r.picket("key add $DIR/key", 0, "picket key rotate")
	r.Change(func(f *faults) { f.OldKeys["w"] = true })
	r.refused("key rotate --timeout 50ms", "loaded on w")
	r.refused("key prune $DIR/key", "`picket key rotate` comes before prune", "no answer")
	r.Change(func(f *faults) { f.OldKeys["w"] = false })
	r.picket("key rotate", 0, "in force on every member")
	r.Change(func(f *faults) { f.Silent["w"] = true })
	r.refused("key prune $DIR/key", "w is not known to have")
	r.Change(func(f *faults) { f.Silent["w"] = false })
	r.picket("key prune $DIR/key", 0)

	r.must(os.WriteFile(r.Dir+"/w.toml", []byte(r.picket("witness-config --config $DIR/picket.toml w", 0)), 0o600))
	w, err := config.LoadWitness(r.Dir + "/w.toml")
	r.must(err)
	if now := r.View().State.Config.KeyID; now == old || len(w.Keys) != 1 || w.Keys[0].ID() != now {
		t.Errorf("from key %s to %s; the witness has %v", old, now, w.Keys)
	}
}

func TestCheckWarnsOfThisMachineUnlessItIsTheNode(t *testing.T) {
	r := start(t, strings.Replace(web, "/bin/true", "/nonexistent", 1))
	r.picket("check $DIR/picket.toml", 0, "Warning", "/nonexistent", "2 nodes, 1 witness and 1 service")
	r.picket("check --node a $DIR/picket.toml", 1, "/nonexistent")
	r.picket("check --node z $DIR/picket.toml", 1, "no [node.z]")
	r.edit("[witness.w]\naddresses = [\"192.0.2.99\"]\n", "", "")
	r.picket("check $DIR/next", 1, "voters")
}

func TestInitWritesAValidClusterAndOverwritesNothing(t *testing.T) {
	r := start(t, "")
	const members = "init --dir $DIR/etc --name billing --node a=192.0.2.1,2001:db8::1 --node b=192.0.2.2 --witness w=192.0.2.3 "
	r.picket(members+"--fence a=ipmi:198.51.100.1", 2, "add --fence b=")
	r.picket(members+"--fence a=ipmi:198.51.100.1 --fence b=ipmi:198.51.100.1", 1, "nothing was written", "\nnode.b.fence[1]: is the same device")
	r.picket("init --dir $DIR/etc --name x --node a=192.0.2.1 --fence a=watchdog", 2, "add --witness")
	r.picket(members+"--fence z=watchdog", 2, "for no --node")
	r.picket(members+"--fence a=ipmi", 2, "form")
	r.picket(members+"--node a=192.0.2.9", 2, "a is named twice")
	if _, err := os.Stat(r.Dir + "/etc"); err == nil {
		t.Error("a failed init left files")
	}
	const whole = members + `--fence a=ipmi:198.51.100.1 --fence a=pdu:198.51.100.9/4 --fence a=watchdog --fence b=redfish:bmc.example --fence b=ec2:i-0123456789abcdef0 ` +
		`--username ad"min\ --service db --postgres /srv/db --unit app --address 192.0.2.100/24`
	r.picket(whole, 0, "bmc.password", "picket witness-config w")
	c, err := config.Load(r.Dir+"/etc/picket.toml", catalog.Catalog{})
	r.must(err)
	_, err = config.LoadKeys(c.Cluster.KeyFile)
	r.must(err)
	if levels := c.Node("a").Levels; len(levels) != 3 || levels[0][0].Values.String("username") != `ad"min\` || len(c.Service("db").Resources) != 3 {
		t.Errorf("it wrote:\n%s", c.Text)
	}
	r.picket(whole, 1, "exists")
}
