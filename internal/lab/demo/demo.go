// Package demo shows one failover of real Picket daemons in a lab.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// role is argv[0] of the process that plays the demo inside the sandbox.
const role = "lab-demo"

// limit ends a demo in which something never happens.
const limit = 45 * time.Second

// Init must be the first call of a program that calls Run. It returns at once,
// unless Run started this process as a part of the demo.
func Init() {
	lab.Init()
	if os.Args[0] != role {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	err := play(ctx, os.Stdout, os.Args[1:])
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run plays the demo and narrates it to out. This executable must be the picket
// command. Nothing is left behind, however it ends.
func Run(ctx context.Context, out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	argv := []string{role}
	for _, name := range []string{cluster.Daemon, cluster.WitnessDaemon} {
		path, err := find(name, filepath.Dir(self))
		if err != nil {
			return err
		}
		argv = append(argv, path)
	}
	var stderr bytes.Buffer
	status, err := sandbox.Run(ctx, argv, out, &stderr)
	switch {
	case err != nil:
		return err
	case status > 128:
		return errors.New("the demo was interrupted")
	case status != 0:
		return fmt.Errorf("the demo failed: %s", bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// find prefers the program that was built or installed with this one.
func find(name, ownDir string) (string, error) {
	for _, candidate := range []string{filepath.Join(ownDir, name), name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("the demo needs %s, which is not in %s, on PATH or in /usr/sbin\n"+
		"Install the packages picket and picket-witness, or build all programs with `make build`", name, ownDir)
}
