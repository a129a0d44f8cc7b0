// Package nstest runs a package's tests inside namespaces of their own.
package nstest

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Main is the body of a TestMain, and does not return. It reruns the test
// binary as root of fresh network, PID and mount namespaces, with loopback up,
// an empty /run and an init that reaps orphans. Nothing inside outlives the
// outer process, however that ends.
func Main(m *testing.M) {
	Enter()
	os.Exit(m.Run())
}

// Enter is Main for a TestMain with more to do: it returns only inside the
// namespaces.
func Enter() {
	sandbox.Init()
	if sandbox.Inside() {
		return
	}
	status, err := sandbox.Run(context.Background(), os.Args, os.Stdout, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	syscall.Exit(status) // os.Exit lingers for a second under the race detector
}
