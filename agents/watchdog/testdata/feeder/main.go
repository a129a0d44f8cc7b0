// Command feeder treats a QEMU guest's watchdog as its arguments say, step by
// step, and prints what comes of each.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/picket-ha/picket/agents/watchdog"
	"github.com/picket-ha/picket/internal/param"
)

const (
	device = "/dev/watchdog"
	asked  = 1500 * time.Millisecond
	tick   = 100 * time.Millisecond
	long   = 6 * time.Second
)

var dog *watchdog.Watchdog

func main() {
	if os.Getenv("PICKET_QEMU_GUEST") != "1" {
		log.Fatal("this program resets its host, and is only for QEMU guests")
	}
	for _, step := range os.Args[1:] {
		fmt.Printf("%s: %v\n", step, do(step))
	}
}

func do(step string) (result any) {
	switch step {
	case "check":
		return watchdog.CheckHost(param.Values{"device": device, "timeout": asked})
	case "check-numbered":
		return watchdog.CheckHost(param.Values{"device": device + "0", "timeout": asked})
	case "arm", "arm-for-a-year":
		timeout := asked
		if step != "arm" {
			timeout = 365 * 24 * time.Hour
		}
		armed, err := watchdog.Arm(device, timeout)
		if err != nil {
			return err
		}
		dog = armed
		return dog.Timeout()
	case "feed":
		for start := time.Now(); time.Since(start) < long; {
			time.Sleep(tick)
			if err := dog.Feed(); err != nil {
				return err
			}
		}
	case "disarm":
		if err := dog.Disarm(); err != nil {
			return err
		}
	case "abandon":
		dog.Abandon()
	case "spawn":
		if err := exec.Command(os.Args[0], "wait", "wait").Start(); err != nil {
			return err
		}
	case "kill-feeder":
		feeder := exec.Command(os.Args[0], "arm", "feed")
		out, _ := feeder.StdoutPipe()
		if err := feeder.Start(); err != nil {
			return err
		}
		armed, _ := bufio.NewReader(out).ReadString('\n')
		time.Sleep(long / 2)
		_ = feeder.Process.Kill()
		return fmt.Sprintf("%q, then %v", armed, feeder.Wait())
	case "wait":
		time.Sleep(long)
	case "starve":
		for start := time.Now(); time.Since(start) < long; time.Sleep(tick) {
			fmt.Println("alive after", time.Since(start))
		}
		log.Fatal("never reset")
	default:
		log.Fatalf("unknown step %q", step)
	}
	return "done"
}
