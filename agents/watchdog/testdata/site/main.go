// Command site runs a whole cluster on a QEMU guest's loopback. Node a holds a
// service, and has a dead BMC and then the guest's watchdog. The arguments say
// what is then done to the cluster, step by step.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	tick = 100 * time.Millisecond
	long = 8 * time.Second
)

const servedBy = "/tmp/served-by"

//go:embed picket.toml
var config []byte

var members = map[string]*exec.Cmd{}

func main() {
	if os.Getenv("PICKET_QEMU_GUEST") != "1" {
		log.Fatal("this program resets its host, and is only for QEMU guests")
	}
	for _, step := range os.Args[1:] {
		fmt.Printf("%s: %v\n", step, do(step))
	}
}

func do(step string) string {
	action, name, _ := strings.Cut(step, "-")
	switch action {
	case "serve":
		must(os.WriteFile("/dev/console", []byte("serving on "+os.Getenv("PICKET_NODE")+"\n"), 0))
		must(os.WriteFile(servedBy, []byte(os.Getenv("PICKET_NODE")), 0o600))
		time.Sleep(time.Hour)
	case "found":
		found()
	case "freeze":
		must(members[name].Process.Signal(syscall.SIGSTOP))
	case "kill":
		must(members[name].Process.Kill())
		_ = members[name].Wait() // it reports the signal
	case "stop":
		must(members[name].Process.Signal(syscall.SIGTERM))
		must(members[name].Wait())
	case "wait":
		time.Sleep(long)
	case "outlive":
		return outlive().String()
	case "starve":
		for start := time.Now(); time.Since(start) < long; time.Sleep(tick) {
			fmt.Println("alive after", time.Since(start))
		}
		log.Fatal("never reset")
	default:
		log.Fatalf("unknown step %q", step)
	}
	state, err := os.ReadFile("/sys/class/watchdog/watchdog0/state")
	must(err)
	return "the watchdog is " + strings.TrimSpace(string(state))
}

// outlive feeds the watchdog in a's place, since its reset would end b too, and
// returns how long b waited before it took over.
func outlive() time.Duration {
	start := time.Now()
	device, err := os.OpenFile("/dev/watchdog", os.O_WRONLY, 0)
	must(err)
	for ; time.Since(start) < time.Minute; time.Sleep(tick) {
		if serving() == "b" {
			return time.Since(start)
		}
		_, err := device.WriteString("\n")
		must(err)
	}
	log.Fatal("b never took over")
	return 0
}

// found starts the members, and returns once the service runs on a.
func found() {
	must(os.WriteFile("/tmp/picket.toml", config, 0o600))
	must(os.WriteFile("/tmp/password", []byte("unused\n"), 0o600))
	must(os.Mkdir("/tmp/witness", 0o700))
	must(exec.Command("/picket", "key", "new", "/tmp/key").Run())
	text, err := exec.Command("/picket", "witness-config", "--config", "/tmp/picket.toml", "w").Output()
	must(err)
	must(os.WriteFile("/tmp/witness/guest.toml", text, 0o600))

	members["w"] = exec.Command("/picket-witness", "--config-dir", "/tmp/witness", "--state-dir", "/tmp/w")
	for _, node := range []string{"a", "b"} {
		members[node] = exec.Command("/picketd", "--config", "/tmp/picket.toml", "--node", node,
			"--state-dir", "/tmp/"+node, "--socket", "/run/"+node+"/picket.sock")
	}
	for _, member := range members {
		member.Stdout, member.Stderr = os.Stdout, os.Stderr
		must(member.Start())
	}
	for range 60 {
		time.Sleep(time.Second)
		// b may be granted the service before a has armed its watchdog.
		_ = exec.Command("/picket", "--socket", "/run/a/picket.sock", "move", "web", "a", "--yes").Run()
		if serving() == "a" {
			return
		}
	}
	log.Fatal("the service never ran on a")
}

// serving returns the node that started the service last, if any has.
func serving() string {
	node, _ := os.ReadFile(servedBy)
	return string(node)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
