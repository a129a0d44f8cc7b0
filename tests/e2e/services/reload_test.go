package services

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestReloadAndUpgradeKeepTheProcessAndLeaveNoZombies(t *testing.T) {
	const daemon = agentDir + "/" + cluster.Daemon
	r := newRig(t, lab.Options{}, cluster.Options{Nodes: threeNodes.Nodes, NoWitness: true, Disks: []string{agentDir}})
	program, err := os.ReadFile(labtest.Build(t, cluster.Daemon)[0])
	r.must(err)
	r.must(r.WriteFile(daemon, string(program), 0o755))
	// Its monitor is slow enough to be in flight at each reload.
	r.installJournal()
	r.must(r.a.WriteFile(agentDir+"/Journal", strings.Replace(journalAgent, "monitor)", "monitor) sleep 0.5;", 1), 0o755))
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`) +
		journalService("slow", `nodes = ["a"]`) + `monitor_interval = "100ms"`
	r.startWith(daemon)
	first, pid := r.awaitAnswer(r.a), r.sh(r.a.Host, "pgrep -x lab-echo")

	reloads := 0
	reload := func() {
		t.Helper()
		r.awaitOutput(r.a.Host, "pgrep -cx sleep", "1")
		r.a.Process(cluster.Daemon).Signal(syscall.SIGHUP)
		reloads++
		r.awaitText("the count of starts in the log", strconv.Itoa(1+reloads), func() (string, error) {
			return strconv.Itoa(strings.Count(r.a.Log(), "started node=a")), nil
		})
		r.must(r.AwaitHealthy(r.ctx()))
		if now := r.sh(r.a.Host, "pgrep -x lab-echo"); now != pid {
			t.Errorf("the process went from pid %s to %s", pid, now)
		}
	}
	reload()
	r.must(r.a.WriteFile(daemon+".new", string(program), 0o755))
	r.must(os.Rename(r.a.Path(daemon+".new"), r.a.Path(daemon)))
	reload()
	r.awaitOutput(r.a.Host, "test /proc/$(pgrep -ox "+filepath.Base(daemon)+")/exe -ef "+daemon+" && echo new", "new")
	if answers := r.probe.Since(first.At); answers.Lost() > 0 {
		t.Errorf("the client lost %d questions", answers.Lost())
	}

	// The new program has to notice the end of a child that the old one started.
	r.killEcho(r.a)
	r.awaitEvent(r.a, "note", "a", "restarting in place")
	r.awaitAnswer(r.a)
	r.awaitOutput(r.a.Host, "ps -eo stat,pid,ppid,comm | grep ^Z", "")
	r.expectNobodyFenced()
}
