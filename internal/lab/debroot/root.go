// Package debroot boots throw-away Debian systems under real systemd, for tests
// of units and packages. It needs root, and the Debian packages debootstrap and
// systemd-container.
package debroot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const suite = "bookworm"

// The last three are for the tests of Picket's packages and its install guide.
var packages = []string{"systemd", "dbus", "iproute2", "procps", "systemd-sysv", "openssh-server", "rpm"}

// Ensure returns the directory of a minimal Debian system, which callers must
// not change. The first call builds it under .tools in the repository, from the
// mirror that this host's apt uses; concurrent calls wait for that one.
func Ensure(ctx context.Context) (string, error) {
	module, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	cache := filepath.Join(filepath.Dir(module), ".tools", "debroot")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	root := filepath.Join(cache, suite+"-"+strings.Join(packages, "-"))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	partial := filepath.Join(cache, "partial")
	if err := bootstrap(ctx, partial); err != nil {
		return "", err
	}
	return root, os.Rename(partial, root)
}

func bootstrap(ctx context.Context, dir string) error {
	if err := require("debootstrap", "debootstrap"); err != nil {
		return err
	}
	mirrors, err := output(exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"))
	if err != nil {
		return err
	}
	mirror, _, _ := strings.Cut(mirrors, "\n")
	if mirror == "" {
		return errors.New("apt knows no Debian mirror; run apt-get update")
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "debootstrap", "--variant=minbase", "--include="+strings.Join(packages, ","), suite, dir, mirror)
	// An interrupted debootstrap must not leave /proc mounted in the cache.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	_, err = output(cmd)
	return err
}

func require(program, debianPackage string) error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%w: install the Debian package %s", err, debianPackage)
	}
	return nil
}

// output runs cmd and returns what it printed, which an error repeats.
func output(cmd *exec.Cmd) (string, error) {
	raw, err := cmd.CombinedOutput()
	text := strings.TrimSpace(string(raw))
	if err != nil {
		return text, fmt.Errorf("%s: %w\n%s", cmd, err, text)
	}
	return text, nil
}
