package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func (r rig) expectInForce(n *cluster.Node, revision uint64, text string) {
	r.Helper()
	r.AwaitSaying(text, n, "config", "show")
	var shown struct {
		Revision uint64
		Text     string
	}
	r.Must(json.Unmarshal([]byte(r.Picket(n, "config", "show", "--json")), &shown))
	if shown.Revision != revision || shown.Text != text {
		r.Errorf("want revision %d:\n%s\ngot %+v", revision, text, shown)
	}
}

func TestApplyCommitsOnlyWhatWasShownAndAgreed(t *testing.T) {
	r := start(t)
	founding, web, address := r.Config(), r.Services, lab.LAN.ServiceAddr(1)
	r.Services += idleService(address)
	r.expectText(r.Picket(r.A, "apply", "--dry-run", r.draft(r.A)), "Changes from revision 1", "idle", "What would follow")
	r.refused("", r.A, "apply", draftFile) // nobody answers its question
	r.expectInForce(r.A, 1, founding)

	// One operator is still looking at the question when another is done.
	pipe := filepath.Join(cluster.ConfigDir, "answer")
	_, err := r.A.Run(r.Ctx(), "mkfifo", pipe)
	r.Must(err)
	answer, err := os.OpenFile(r.A.Path(pipe), os.O_RDWR, 0)
	r.Must(err)
	defer answer.Close()
	slow, err := r.A.Start(lab.Program{Argv: []string{"sh", "-c", fmt.Sprintf("picket apply %s <%s; s=$?; echo; exit $s", draftFile, pipe)}})
	r.Must(err)
	r.AwaitText("What would follow", r.A.Log)
	r.Services, r.Tolerance = web+"# Comments are kept.\n", 1500*time.Millisecond
	r.apply(r.B)
	r.expectInForce(r.A, 2, r.Config())
	_, err = io.WriteString(answer, "yes\n")
	r.Must(err)
	if slow.Wait(r.Ctx()) == nil {
		t.Error("the later apply overwrote a change that it never showed")
	}
	r.AwaitText("changed meanwhile", r.A.Log)

	r.expectText(r.Picket(r.A, "apply", cluster.ConfigFile), "no change")
	r.expectInForce(r.B, 2, r.Config())
	if holds := r.Lab.Holds(address.Addr()); len(holds) > 0 {
		t.Errorf("the service that was never applied ran: %v", holds)
	}
	r.ExpectUndisturbed()
}

func TestStoppedServiceStaysStoppedUntilStarted(t *testing.T) {
	r := start(t)
	r.Picket(r.B, "restart", "web")
	r.expectWeb(r.B, "running")
	r.expectNewRun()

	r.Picket(r.B, "stop", "web")
	if holders := r.Lab.Holders(r.VIP); len(holders) > 0 {
		t.Errorf("stop has returned, and %s has the address", holders[0].Name)
	}
	r.AwaitStopped(r.A)
	holds := len(r.Lab.Holds(r.VIP))
	for _, h := range r.Members() {
		h.PowerOff()
		h.PowerOn()
	}
	r.AwaitStatus(r.A, func(s cluster.Status) bool {
		return s.Members["a"].State == "up" && s.Services["web"].State == "stopped"
	})
	r.OutlastTolerance()
	if now := r.Lab.Holds(r.VIP); len(now) != holds {
		t.Errorf("the stopped service ran after the reboots: %v", now)
	}
	r.expectText(r.Picket(r.A, "why", "web"), "picket start web")

	r.Picket(r.A, "start", "web")
	r.expectWeb(r.A, "running")
	r.expectNewRun()
	r.ExpectUndisturbed()
}

func TestMaintenanceLeavesAServiceAlone(t *testing.T) {
	t.Parallel()
	for name, scope := range map[string][]string{"service": {"web"}, "cluster": nil} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			turn := func(n *cluster.Node, to string) { r.Picket(n, append([]string{"maintenance", to}, scope...)...) }
			turn(r.B, "on")
			r.expectWeb(r.B, "maintenance")
			r.refused("maintenance", r.B, "move", "web", "b")
			r.OutlastTolerance()
			turn(r.B, "off")
			r.expectWeb(r.B, "running")
			r.ExpectUndisturbed()

			turn(r.B, "on")
			r.A.Crash()
			r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Members["a"].State != "up" })
			r.OutlastTolerance()
			r.ExpectNotFenced(r.A)
			r.ExpectNoTakeover()
			turn(r.B, "off")
			r.ExpectFencedTakeover()
		})
	}
}

func TestMoveLeavesNoRuleBehind(t *testing.T) {
	r := start(t)
	founding := r.Config()
	r.Picket(r.A, "move", "web", "b")
	r.expectNewRun(r.B.Host)
	r.expectInForce(r.A, 1, founding)

	// Nothing keeps it off a, and nothing draws it back to b.
	r.expectFailover(r.B, r.A)
	r.AwaitHealthy()
	r.OutlastTolerance()
	if now := r.AwaitAnswer(); now.Server != r.First.Server {
		t.Errorf("the return of b changed %+v into %+v", r.First.Server, now.Server)
	}
	r.Picket(r.A, "stop", "web")
	r.Picket(r.A, "start", "web")
	r.expectNewRun(r.A.Host)
}

func TestFileThatDiffersFromTheLedgerIsReportedAndRulesNothing(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(r rig) (old, with string){
		"timers": func(rig) (string, string) { return `tolerance = "1s"`, `tolerance = "30s"` },
		"addresses": func(r rig) (string, string) {
			return fmt.Sprintf("%q", r.B.Addr(lab.LAN)), fmt.Sprintf("%q", lab.LAN.ServiceAddr(9).Addr())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			old, with := edit(r)
			r.Must(r.A.WriteFile(cluster.ConfigFile, strings.Replace(r.Config(), old, with, 1), 0o644))
			r.reload(r.A.Host, cluster.Daemon, "a majority of the voters is heard")
			r.AwaitHealthy()
			r.AwaitSaying("differs from the configuration in force", r.A, "doctor")
			r.ExpectUndisturbed()

			// With the file's tolerance, a would serve long after the others had given it up.
			r.A.BMC.SetReachable(false)
			r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
			split := time.Now()
			r.AwaitStopped(r.A)
			if took := time.Since(split); took > 25*time.Second {
				t.Errorf("a served for %v with no majority", took)
			}
			r.A.BMC.SetReachable(true)
			r.ExpectFencedTakeover()
			r.Lab.Heal()
			r.AwaitHealthy()
		})
	}
}
