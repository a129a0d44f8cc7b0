package lab

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StartWithSlowSyncs starts a program as root, for this boot only. Each fsync
// and fdatasync of the program and its children takes delay longer, as on a
// slow disk. It needs Linux 5.19.
func (h *Host) StartWithSlowSyncs(delay time.Duration, argv ...string) error {
	cmd := &exec.Cmd{Args: argv, Env: []string{"PATH=" + searchPath}, Stdout: h.log, Stderr: h.log}
	err := h.Do(func() (err error) {
		if cmd.Path, err = lookPath(argv[0]); err != nil {
			return err
		}
		listener, err := interceptSyncs()
		if err != nil {
			return err
		}
		go func() { h.lab.Check(delaySyncs(listener, delay)) }()
		return cmd.Start()
	})
	if err != nil {
		return fmt.Errorf("start %s on %s with slow syncs: %w", argv[0], h.Name, err)
	}
	go func() { h.note(fmt.Sprintf("%s ended: %v", argv[0], cmd.Wait())) }()
	return nil
}

// interceptSyncs makes the syncs of the calling thread, and of what it starts,
// wait for an answer on the descriptor that it returns. See seccomp_unotify(2).
func interceptSyncs() (listener int, err error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Like a real sync, the wait is not cut short by a signal.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("seccomp: %w", errno)
	}
	return int(fd), nil
}

// delaySyncs lets each sync go on after delay, until no process is left.
func delaySyncs(listener int, delay time.Duration) error {
	defer unix.Close(listener)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLHUP != 0 {
			return err
		}
		var request struct { // struct seccomp_notif
			id uint64
			_  [72]byte
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); errno != 0 {
			continue // the caller has died, or will ask again
		}
		waiting.Go(func() {
			time.Sleep(delay)
			response := struct { // struct seccomp_notif_resp
				id    uint64
				_     [12]byte
				flags uint32
			}{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			// This fails only if the caller has died.
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
		})
	}
}
