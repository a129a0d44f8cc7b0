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
	r.Must(err)
	r.Must(r.WriteFile(daemon, string(program), 0o755))
	// Its monitor is slow enough to be in flight at each reload.
	r.installJournal()
	r.Must(r.A.WriteFile(agentDir+"/Journal", strings.Replace(journalAgent, "monitor)", "monitor) sleep 0.5;", 1), 0o755))
	r.Services += journalService("slow", `nodes = ["a"]`) + `monitor_interval = "100ms"`
	r.startWith(daemon)
	first, pid := r.AwaitAnswer(r.A.Host), r.sh(r.A.Host, "pgrep -x lab-echo")

	reloads := 0
	reload := func() {
		t.Helper()
		r.awaitOutput(r.A.Host, "pgrep -cx sleep", "1")
		r.A.Process(cluster.Daemon).Signal(syscall.SIGHUP)
		reloads++
		r.awaitExactly("the count of starts in the log", strconv.Itoa(1+reloads), func() (string, error) {
			return strconv.Itoa(strings.Count(r.A.Log(), "started node=a")), nil
		})
		r.AwaitHealthy()
		if now := r.sh(r.A.Host, "pgrep -x lab-echo"); now != pid {
			t.Errorf("the process went from pid %s to %s", pid, now)
		}
	}
	reload()
	r.Must(r.A.WriteFile(daemon+".new", string(program), 0o755))
	r.Must(os.Rename(r.A.Path(daemon+".new"), r.A.Path(daemon)))
	reload()
	r.awaitOutput(r.A.Host, "test /proc/$(pgrep -ox "+filepath.Base(daemon)+")/exe -ef "+daemon+" && echo new", "new")
	if answers := r.Probe.Since(first.At); answers.Lost() > 0 {
		t.Errorf("the client lost %d questions", answers.Lost())
	}

	// The new program has to notice the end of a child that the old one started.
	r.killEcho(r.A)
	r.AwaitEvent(r.A, "note", "a", "restarting in place")
	r.AwaitAnswer(r.A.Host)
	r.awaitOutput(r.A.Host, "ps -eo stat,pid,ppid,comm | grep ^Z", "")
	r.ExpectNotFenced(r.Nodes...)
}
