// Command init is the first process of a QEMU guest. It prepares the machine as
// /guest.json says, runs the guest's command, and never ends.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func main() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "init: this program is only for QEMU guests")
		os.Exit(1)
	}
	if err := run(); err != nil {
		fmt.Println("init: failed:", err)
	}
	for {
		time.Sleep(time.Hour)
	}
}

func run() error {
	var guest struct{ Command, Modules []string }
	description, err := os.ReadFile("/guest.json")
	if err != nil {
		return err
	}
	if err := json.Unmarshal(description, &guest); err != nil {
		return err
	}
	for dir, kind := range map[string]string{"/proc": "proc", "/sys": "sysfs", "/dev": "devtmpfs", "/tmp": "tmpfs", "/run": "tmpfs"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(kind, dir, kind, 0, ""); err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	for _, module := range guest.Modules {
		name, options, _ := strings.Cut(module, " ")
		image, err := os.ReadFile("/modules/" + name)
		if err == nil {
			err = unix.InitModule(image, options)
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", name, err)
		}
	}
	cmd := exec.Command(guest.Command[0], guest.Command[1:]...)
	cmd.Env = append(os.Environ(), "PICKET_QEMU_GUEST=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
