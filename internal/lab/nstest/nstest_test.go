package nstest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestMain(m *testing.M) {
	switch os.Args[0] {
	case "outer":
		_, err := sandbox.Run(context.Background(), []string{"inner"}, os.Stdout, os.Stderr)
		panic(err)
	case "inner":
		daemon := exec.Command("setsid", "sh", "-c", "echo started; exec sleep 600")
		daemon.Stdout = os.Stdout
		panic(fmt.Sprint(daemon.Run()))
	case "failing":
		os.Exit(7)
	}
	Main(m)
}

func TestOnlyLoopbackExists(t *testing.T) {
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("%s: up = %v", i.Name, up)
		}
	}
}

func TestExitStatusIsPassedOn(t *testing.T) {
	status, err := sandbox.Run(t.Context(), []string{"failing"}, nil, os.Stderr)
	if status != 7 || err != nil {
		t.Fatalf("got %d, %v; want 7", status, err)
	}
}

func TestKillingTheOuterProcessEndsEverythingInside(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	outer := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"outer"}, Stdout: w, Stderr: os.Stderr}
	if err := outer.Start(); err != nil {
		t.Fatal(err)
	}
	w.Close()
	if err := r.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(r).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := outer.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = outer.Wait() // killed
	if _, err := io.ReadAll(r); err != nil {
		t.Fatalf("something inside still holds the pipe: %v", err)
	}
}
