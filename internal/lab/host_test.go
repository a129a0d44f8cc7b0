package lab_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestMain(m *testing.M) { labtest.Main(m) }

var echo = lab.Program{Argv: []string{lab.EchoProgram}}

func addHosts(t *testing.T, l *lab.Lab, names ...string) (hosts []*lab.Host) {
	t.Helper()
	for _, name := range names {
		hosts = append(hosts, labtest.AddHost(t, l, lab.HostSpec{Name: name}))
	}
	return hosts
}

func shell(t *testing.T, h *lab.Host, script string) string {
	t.Helper()
	out, err := h.Run(labtest.Context(t), "sh", "-ec", script)
	labtest.Must(t, err)
	return strings.Join(strings.Fields(out), " ")
}

func probe(t *testing.T, from *lab.Host, target netip.Addr) *lab.Probe {
	t.Helper()
	p, err := from.Probe(target, 2*time.Millisecond)
	labtest.Must(t, err)
	return p
}

func await(t *testing.T, p *lab.Probe, hosts ...*lab.Host) lab.Answer {
	t.Helper()
	answer, err := p.Await(labtest.Context(t), hosts...)
	labtest.Must(t, err)
	return answer
}

func TestDisksArePrivateAndOutlastARebootButRunDoesNot(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, lab.Options{})
	disks := []string{"/etc/lab-only", "/var/lib/lab-only/deep", "/var/log"}
	a := labtest.AddHost(t, l, lab.HostSpec{Name: "a", Disks: disks})
	b := labtest.AddHost(t, l, lab.HostSpec{Name: "b", Disks: disks})
	labtest.Must(t, a.WriteFile("/etc/lab-only/f", "one\n", 0o600))
	shell(t, a, "echo two >/var/lib/lab-only/deep/f; echo three >/var/log/f; echo four >/run/f")
	const read = "uname -n; test -s /etc/passwd; cat /etc/lab-only/f /var/lib/lab-only/deep/f /var/log/f /run/f || true"
	if got := shell(t, b, read); got != "b" {
		t.Errorf("another host reads %q", got)
	}
	a.PowerOff()
	a.PowerOn()
	if got := shell(t, a, read); got != "a one two three" {
		t.Errorf("after a reboot the host reads %q", got)
	}
	for _, path := range []string{"/etc/lab-only", "/var/lib/lab-only"} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s was made on the machine: %v", path, err)
		}
	}
	if a.WriteFile("/etc/other", "", 0o600) == nil {
		t.Error("a file on no disk was accepted")
	}
	labtest.Must(t, l.Close())
	if _, err := os.Stat(a.Path("/")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the disks outlast the lab: %v", err)
	}
}

func TestOutputCarriesInputStatusAndErrors(t *testing.T) {
	t.Parallel()
	h := addHosts(t, labtest.New(t, lab.Options{}), "a")[0]
	p := lab.Program{Argv: []string{"sh", "-c", `cat; echo $X; id -un; echo why >&2; exit 3`}, Env: []string{"X=env"}, Stdin: "in\n"}
	want := "in\nenv\nroot\n"
	if sandbox.HasUsers() {
		p.User, want = "nobody", "in\nenv\nnobody\n"
	}
	out, err := h.Output(labtest.Context(t), p)
	exit, ok := errors.AsType[*exec.ExitError](err)
	if out != want || !ok || exit.ExitCode() != 3 || !strings.HasSuffix(err.Error(), ": why") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestInitReapsOrphans(t *testing.T) {
	t.Parallel()
	h := addHosts(t, labtest.New(t, lab.Options{}), "a")[0]
	orphan := shell(t, h, "sleep 600 >/dev/null 2>&1 & echo $!")
	shell(t, h, fmt.Sprintf("kill %s; while [ -e /proc/%[1]s ]; do sleep 0.01; done", orphan))
}

func TestCrashedHostKeepsItsPowerAndBootsOnlyAfterACycle(t *testing.T) {
	t.Parallel()
	hosts := addHosts(t, labtest.New(t, lab.Options{}), "a", "client")
	a, client := hosts[0], hosts[1]
	labtest.Must(t, a.Enable(echo))
	p := probe(t, client, a.Addr(lab.LAN))
	before := await(t, p)
	pid := a.Process("lab-echo").PID()

	a.Crash()
	a.PowerOn()
	if _, err := os.Stat(fmt.Sprint("/proc/", pid)); err == nil {
		t.Error("a process survived the crash")
	}
	if _, err := a.Run(labtest.Context(t), "true"); err == nil || !a.Powered() {
		t.Errorf("after a crash: powered = %v, running a program gives %v", a.Powered(), err)
	}
	a.PowerOff()
	if a.Powered() {
		t.Error("still powered")
	}
	a.PowerOn()
	if after := await(t, p); after.Started == before.Started {
		t.Error("the same process answers after a reboot")
	}
}

func TestCrashClosesNoConnection(t *testing.T) {
	t.Parallel()
	hosts := addHosts(t, labtest.New(t, lab.Options{}), "a", "peer")
	a, peer := hosts[0], hosts[1]
	listener, err := peer.Listen(netip.AddrPortFrom(peer.Addr(lab.LAN), 80))
	labtest.Must(t, err)
	defer listener.Close()
	_, err = a.Start(lab.Program{Argv: []string{"bash", "-c", fmt.Sprintf("exec sleep 600 3<>/dev/tcp/%s/80", peer.Addr(lab.LAN))}})
	labtest.Must(t, err)
	labtest.Must(t, listener.SetDeadline(time.Now().Add(time.Minute)))
	var conn net.Conn
	conn, err = listener.Accept()
	labtest.Must(t, err)
	defer conn.Close()

	a.Crash()
	labtest.Must(t, conn.SetDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the peer was told: %v", err)
	}
}

func TestFrozenHostAnswersLateButLosesNothing(t *testing.T) {
	t.Parallel()
	hosts := addHosts(t, labtest.New(t, lab.Options{}), "a", "client")
	a, client := hosts[0], hosts[1]
	labtest.Must(t, a.Enable(lab.Program{Argv: echo.Argv, Env: []string{"PICKET_TOKEN=42"}}))
	p := probe(t, client, a.Addr(lab.LAN))
	first := await(t, p)
	if first.Host != "a" || first.Token != 42 {
		t.Errorf("answered by %+v", first)
	}
	a.Freeze()
	time.Sleep(400 * time.Millisecond)
	a.Thaw()
	await(t, p)
	answers := p.Since(first.At)
	if gap := answers.LongestGap().Duration(); gap < 200*time.Millisecond || answers.Lost() != 0 || len(answers.Servers()) != 1 {
		t.Errorf("gap %v, %d lost, servers %v", gap, answers.Lost(), answers.Servers())
	}

	labtest.Must(t, a.Restart("lab-echo"))
	await(t, p)
	if servers := p.Since(first.At).Servers(); len(servers) != 2 {
		t.Errorf("after a restart the client has seen %v", servers)
	}
}
