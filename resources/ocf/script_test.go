package ocf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

// An agent that keeps its role in a file. Each test puts its own lines first.
const scriptAgent = `#!/bin/sh
cd "$OCF_ROOT"
%s
case $1 in
meta-data) echo '<resource-agent><actions><action name="promote"/><action name="demote"/><action name="notify"/></actions></resource-agent>' ;;
start | demote) echo 0 >role ;;
promote) echo 8 >role ;;
stop) rm -f role ;;
monitor) exit $(cat role 2>/dev/null || echo 7) ;;
esac
`

// script installs ocf:test:script in an OCF_ROOT of the test's own.
func script(t *testing.T, lines string) {
	t.Setenv("OCF_ROOT", t.TempDir())
	dt.Must(t, replaceFile(agent{"test", "script"}.path(), fmt.Appendf(nil, scriptAgent, lines), 0o755))
}

func scripted(t *testing.T, promotable bool, lines string) *dt.Resource {
	script(t, lines)
	return dt.New(t, Kind, "a", dt.Settings{"agent": "ocf:test:script", "promotable": promotable})
}

// read returns a file that the script wrote.
func read(name string) string {
	text, _ := os.ReadFile(filepath.Join(ocfRoot(), name))
	return strings.TrimSpace(string(text))
}

func write(t *testing.T, name, text string) {
	dt.Must(t, os.WriteFile(filepath.Join(ocfRoot(), name), []byte(text), 0o600))
}

func childLives(t *testing.T) bool {
	pid, err := strconv.Atoi(read("child"))
	dt.Must(t, err)
	info, err := proc.Stat(pid)
	return err == nil && !info.Zombie
}

const hangingStart = `[ $1 = start ] && { trap '' TERM; sleep 600 & echo $! >child; wait; }`

func TestInterruptedStartLeavesNothingRunning(t *testing.T) {
	r := scripted(t, false, hangingStart)
	ctx, cancel := context.WithCancel(t.Context())
	failure := make(chan error)
	go func() { failure <- r.Start(ctx, resources.Grant{Token: 1}) }()
	dt.Await(t, "the start", func() bool { return read("child") != "" })
	cancel()
	if err := <-failure; !errors.Is(err, context.Canceled) || childLives(t) {
		t.Errorf("error %v, child lives: %v", err, childLives(t))
	}
	r.MustStop()
}

func TestFollowBoundsAHangingStart(t *testing.T) {
	script(t, hangingStart)
	r := dt.New(t, Kind, "a", dt.Settings{"agent": "ocf:test:script", "promotable": true, "start_timeout": "200ms"})
	_, err := r.Driver.(resources.Replicated).Follow(t.Context(), resources.Upstream{})
	dt.Fails(t, err, "start did not finish in 200ms")
}

func TestStopEndsTheStartOfAKilledDaemon(t *testing.T) {
	const runDirVariable = "PICKET_TEST_RUN_DIR"
	if dir := os.Getenv(runDirVariable); dir != "" {
		r := dt.New(t, Kind, "a", dt.Settings{"agent": "ocf:test:script"})
		r.Host.RunDir = dir
		r.Restart()
		r.MustStart(1)
	}
	r := scripted(t, false, hangingStart)
	daemon := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	daemon.Env = append(os.Environ(), runDirVariable+"="+r.Host.RunDir, "TMPDIR="+t.TempDir())
	dt.Must(t, daemon.Start())
	dt.Await(t, "the start", func() bool { return read("child") != "" })
	dt.Must(t, daemon.Process.Kill())
	_ = daemon.Wait()
	if !childLives(t) {
		t.Fatal("the start did not outlive its daemon")
	}
	dt.Must(t, r.Stop(dt.Patient(t), false))
	if childLives(t) {
		t.Error("the start is still running")
	}
}

func TestStartedDaemonMayKeepThePipes(t *testing.T) {
	r := scripted(t, false, `[ $1 = start ] && { sleep 600 & echo $! >child; }`)
	r.MustStart(1)
	if !childLives(t) {
		t.Error("the daemon was killed")
	}
	pid, _ := strconv.Atoi(read("child"))
	dt.Must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestMonitorExitCodes(t *testing.T) {
	r := scripted(t, false, "")
	for _, code := range []string{"2", "5", "6", "127"} {
		write(t, "role", code)
		r.MustStop()
	}
	r.MustStart(1)
	for _, code := range []string{"1", "2", "5", "6", "8", "9", "42"} {
		write(t, "role", code)
		_, err := r.Probe(dt.Patient(t))
		dt.Fails(t, err, "monitor: exit "+code)
	}
	write(t, "role", "190")
	r.Expect(resources.Active)
	r.Expect(resources.Active)
	if len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "degraded") {
		t.Errorf("notes: %q", r.Notes)
	}
}

func TestStopIsVerified(t *testing.T) {
	for want, stop := range map[string]string{
		"still there":           "exit 0",
		"exit 7":                "exit 7",
		"exit 1 (failed): busy": "rm role; echo ocf-exit-reason:busy >&2; echo noise >&2; exit 1",
		"killed":                "rm role; kill -9 $$",
	} {
		r := scripted(t, false, "[ $1 = stop ] && { "+stop+"; }")
		r.MustStart(1)
		dt.Fails(t, r.Stop(dt.Patient(t), false), want)
		dt.Fails(t, r.Stop(dt.Patient(t), false), want)
	}
}

func TestHangingMonitorDoesNotFailAStop(t *testing.T) {
	script(t, `[ $1 = monitor ] && sleep 600`)
	r := dt.New(t, Kind, "a", dt.Settings{"agent": "ocf:test:script", "monitor_timeout": "100ms"})
	write(t, "role", "0")
	dt.Must(t, r.Stop(dt.Patient(t), false))
	if read("role") != "" {
		t.Error("it was not stopped")
	}
}

func TestAgentThatCannotWorkIsNoFailedStop(t *testing.T) {
	r := scripted(t, false, "exit 6")
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "misconfigured")
	r.MustStop()
	dt.Must(t, os.WriteFile(agent{"test", "script"}.path(), []byte("#!/absent/python\n"), 0o755))
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "start")
	r.MustStop()
}

func TestMissingAgentIsStoppedUnlessItWasStartedHere(t *testing.T) {
	r := scripted(t, false, "")
	r.MustStart(1)
	dt.Must(t, os.Remove(agent{"test", "script"}.path()))
	r.Restart()
	dt.Fails(t, r.Stop(dt.Patient(t), false), "not installed")

	r = dt.New(t, Kind, "b", dt.Settings{"agent": "ocf:test:script"})
	r.MustStop()
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "not installed")
	r.MustStop()
}

func TestAgentGetsParametersSecretsAndTheToken(t *testing.T) {
	script(t, `[ $1 = meta-data ] || echo "$1 $PICKET_TOKEN $OCF_RESKEY_CRM_meta_interval $OCF_RESKEY_text $OCF_RESKEY_password$OCF_RESKEY_CRM_meta_clone_max" >>log
[ -e fail ] && echo "bad password $OCF_RESKEY_password" >&2 && exit 1`)
	write(t, "secret", "hunter2\r\n")
	path := filepath.Join(ocfRoot(), "secret")
	r := dt.New(t, Kind, "a", dt.Settings{"agent": "ocf:test:script", "params": dt.Settings{"text": "$x;'"}, "secret_files": dt.Settings{"password": path}})
	r.Expect(resources.Stopped)
	r.MustStart(41)
	r.Restart()
	dt.Must(t, r.Stop(dt.Patient(t), false))
	want := "monitor  0 $x;' hunter2\nstart 41 0 $x;' hunter2\nmonitor 41 10000 $x;' hunter2\nstop 41 0 $x;' hunter2\nmonitor 41 0 $x;' hunter2"
	if read("log") != want {
		t.Errorf("log:\n%s", read("log"))
	}
	dt.Must(t, os.Remove(path))
	r.MustStop()
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 42}), "secret parameter password")
	write(t, "fail", "")
	_, err := r.Probe(dt.Patient(t))
	dt.Fails(t, err, "bad password [secret]")
}

func TestMetadataIsFetchedOncePerVersionOfAnAgent(t *testing.T) {
	script(t, `echo $1 >>log`)
	a := agent{"test", "script"}
	var services sync.WaitGroup
	for range 200 {
		services.Go(func() {
			if m, err := a.metadata(t.Context()); err != nil || !m.offers("notify") {
				t.Error(m, err)
			}
		})
	}
	services.Wait()
	dt.Must(t, os.Chtimes(a.path(), time.Time{}, time.Unix(1, 0)))
	if _, err := a.metadata(t.Context()); err != nil || read("log") != "meta-data\nmeta-data" {
		t.Errorf("%v; log:\n%s", err, read("log"))
	}
}

func TestNotificationsSurroundEveryTransition(t *testing.T) {
	r := scripted(t, true, `n=OCF_RESKEY_CRM_meta_notify
case $1 in
start) crm_master -l reboot -v 1; echo start ;;
stop | promote | demote) echo $1 ;;
notify) eval "op=\$${n}_operation"; eval "echo \$${n}_type-$op \$${n}_${op}_uname master=\$${n}_master_uname"; false ;;
esac >>log || exit 1`)
	follow(t, r, "b")
	r.Restart()
	follow(t, r, "b")
	follow(t, r, "c")
	r.MustStart(1)
	r.MustStop()
	want := `pre-start a master=
start
post-start a master=
pre-promote b master=
post-promote b master=
pre-demote b master=b
post-demote b master=b
pre-promote c master=
post-promote c master=
pre-demote c master=c
post-demote c master=c
pre-promote a master=
promote
post-promote a master=
pre-demote a master=a
demote
post-demote a master=a
pre-stop a master=
stop
post-stop a master=`
	if read("log") != want {
		t.Errorf("log:\n%s", read("log"))
	}
}

func TestScoreDecidesPromotion(t *testing.T) {
	r := scripted(t, true, `[ $1 = monitor ] && [ $OCF_RESKEY_CRM_meta_interval != 0 ] && . ./scoring`)
	for _, c := range []struct {
		command string
		score   int // -1 if it is not promotable
	}{
		{"crm_master -v 3", 3},
		{"crm_master -l reboot -v0", 0},
		{"crm_attribute -p $OCF_RESOURCE_INSTANCE --update=INFINITY", infinity},
		{"crm_attribute -N a -l reboot -n master-$OCF_RESOURCE_INSTANCE -v -INFINITY", -1},
		{"crm_attribute -p -v high", -1},
		{"crm_attribute -p -D", 3},
		{"crm_master -QD", -1},
	} {
		write(t, "scoring", c.command)
		if got := follow(t, r, ""); got.Promotable != (c.score >= 0) || got.Offset != uint64(max(c.score, 0)) {
			t.Errorf("%s: %+v", c.command, got)
		}
	}
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "no promotion score")
}

func TestPromotionIsVerified(t *testing.T) {
	r := scripted(t, true, `crm_master -v 1; [ $1 = promote ] && exit 0`)
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "promote had no effect")
}

func TestStandInsKeepLocalAttributesAndRefuseTheRest(t *testing.T) {
	r := scripted(t, false, `[ $1 = start ] && {
crm_node -n
attrd_updater -p -n lsn -U '0/1 2'; attrd_updater -Q -n lsn
crm_attribute -l reboot -n lsn -G -q
crm_attribute -l forever -n lsn -G -q; echo $?
crm_attribute -l forever -n lsn -G -q -d none
crm_attribute -N b -n lsn -G; echo $?
crm_attribute -n master -v a; echo $?
crm_attribute -l reboot -n ../x -v a; echo $?
crm_mon -1; echo $?
} >log`)
	r.MustStart(1)
	if want := "a\nname=\"lsn\" host=\"a\" value=\"0/1 2\"\n0/1 2\n105\nnone\n69\n69\n69\n69"; read("log") != want {
		t.Errorf("log:\n%s", read("log"))
	}
}

func FuzzAgentOutput(f *testing.F) {
	for _, seed := range []string{"", "-INFINITY", "99999999999999999999", "2min", "ocf-exit-reason:x\n", "ocf:a:b",
		`<?xml version="1.0" encoding="ISO-8859-1"?><resource-agent>a & b<actions><action name="monitor" timeout="2097151h" interval="0"/></actions></resource-agent>`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, _ := parseMetadata([]byte(text))
		if timing := m.timing(false); min(timing.Start, timing.Stop, timing.Probe, timing.Interval) <= 0 || parseDuration(text) < 0 {
			t.Errorf("timing %+v", timing)
		}
		if score, _ := parseScore(text); score < -infinity || score > infinity {
			t.Errorf("score %d", score)
		}
		if strings.Contains(exitReason(text), "\n") {
			t.Error("the reason is more than a line")
		}
		if a, err := parseAgent(text); err == nil && filepath.Dir(filepath.Dir(a.path())) != filepath.Join(ocfRoot(), "resource.d") {
			t.Errorf("path %s", a.path())
		}
	})
}
