// Package qemu boots Debian's kernel in an emulated machine, for tests that need
// a host which can really be reset. The guest has no disk and no network card.
//
// Its clock counts instructions and skips idle time, so what happens when, as
// the guest sees it, does not depend on how busy the real machine is.
package qemu

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/repo"
)

// patience bounds a guest's life, in real time.
const patience = 15 * time.Minute

// Guest describes a machine. Its /proc, /sys, /dev and loopback are ready when
// Command starts, and it keeps running after Command has ended.
type Guest struct {
	Command []string          // run as root, with PICKET_QEMU_GUEST=1
	Files   map[string]string // path in the guest, to the file to copy there
	Modules []string          // loaded in order, as in "softdog nowayout=1"; dependencies are not added
	Devices []string          // values for QEMU's -device, such as "i6300esb"
}

// Machine is a running guest.
type Machine struct {
	t       testing.TB
	cmd     *exec.Cmd
	console *bufio.Scanner
}

// Build compiles a main package for a guest, and returns the program's path.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", path, pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return path
}

// Boot starts a guest, which ends with the test.
func Boot(t testing.TB, g Guest) *Machine {
	t.Helper()
	root := repo.Path(t, ".tools", "kernel")
	kernels, _ := filepath.Glob(filepath.Join(root, "boot", "vmlinuz-*"))
	if len(kernels) != 1 {
		t.Fatalf("%s holds no kernel: run internal/lab/qemu/fetch-kernel", root)
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-serial", "stdio",
		"-accel", "tcg", "-icount", "shift=1,sleep=off", "-m", "512", "-no-reboot",
		"-kernel", kernels[0], "-initrd", initramfs(t, root, g),
		// A panic hangs, so that only a reset ends the emulator.
		"-append", "console=ttyS0 quiet panic=0 cryptomgr.notests",
	}
	for _, device := range g.Devices {
		args = append(args, "-device", device)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	cmd := exec.CommandContext(ctx, repo.Program(t, "qemu-system-x86_64", "qemu-system-x86"), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // killed, or already awaited
	})
	if err != nil {
		t.Fatal(err)
	}
	return &Machine{t: t, cmd: cmd, console: bufio.NewScanner(out)}
}

func (m *Machine) next() (string, bool) {
	m.t.Helper()
	if !m.console.Scan() {
		return "", false
	}
	line := strings.TrimSpace(m.console.Text())
	m.t.Log("guest: " + line)
	if strings.Contains(line, "Kernel panic") || strings.HasPrefix(line, "init: failed") {
		m.t.Fatal("the guest has failed")
	}
	return line, true
}

// Expect reads the console up to a line that contains text, and returns that
// line. It fails the test if the guest is reset first.
func (m *Machine) Expect(text string) string {
	m.t.Helper()
	for {
		line, running := m.next()
		if !running {
			m.t.Fatalf("the guest ended before it printed %q", text)
		}
		if strings.Contains(line, text) {
			return line
		}
	}
}

// AwaitReset returns the rest of the console's lines once the guest has been reset.
func (m *Machine) AwaitReset() []string {
	m.t.Helper()
	var lines []string
	for line, running := m.next(); running; line, running = m.next() {
		lines = append(lines, line)
	}
	if err := m.cmd.Wait(); err != nil {
		m.t.Fatalf("the guest was not reset: %v", err)
	}
	return lines
}
