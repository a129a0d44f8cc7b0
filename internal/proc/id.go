package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone says that a process has ended.
var ErrGone = errors.New("the process has ended")

// ID names one process of this boot. Unlike a pid, it is never reused.
type ID struct {
	PID   int
	Start uint64 // clock ticks from boot to the process's creation
}

const idFormat = "%d-%d"

// String returns the form that ParseID reads.
func (id ID) String() string { return fmt.Sprintf(idFormat, id.PID, id.Start) }

// ParseID reads what ID.String wrote.
func ParseID(text string) (ID, error) {
	var id ID
	if _, err := fmt.Sscanf(text, idFormat, &id.PID, &id.Start); err != nil || id.PID <= 0 || id.String() != text {
		return ID{}, fmt.Errorf("%q does not name a process", text)
	}
	return id, nil
}

// Info is what the kernel says of a process.
type Info struct {
	ID
	Parent, Session int
	Zombie          bool // it has ended, and its parent has yet to notice
}

// Stat describes the process that has the pid now, or returns ErrGone.
func Stat(pid int) (Info, error) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return Info{}, ErrGone
	}
	if err != nil {
		return Info{}, err
	}
	return parseStat(pid, data)
}

func parseStat(pid int, data []byte) (Info, error) {
	// Positions after the program's name, which may itself hold spaces and brackets.
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) <= start {
		return Info{}, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	info := Info{ID: ID{PID: pid}}
	// The first thread shows as a zombie while the others still run.
	info.Zombie = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	_, err := fmt.Sscan(fields[parent]+" "+fields[session]+" "+fields[start], &info.Parent, &info.Session, &info.Start)
	if err != nil {
		return Info{}, fmt.Errorf("/proc/%d/stat: %w", pid, err)
	}
	return info, nil
}

// List describes every process that has not ended.
func List() ([]Info, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []Info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		switch info, err := Stat(pid); {
		case errors.Is(err, ErrGone), errors.Is(err, fs.ErrPermission), info.Zombie:
		case err != nil:
			return nil, err
		default:
			all = append(all, info)
		}
	}
	return all, nil
}

// Open returns a pidfd for the process, whoever its parent is, or ErrGone if it has ended.
func (id ID) Open() (*os.File, error) {
	fd, err := unix.PidfdOpen(id.PID, 0)
	// The last two mean that a thread of some other process has the number now.
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrGone
	}
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", id.PID, err)
	}
	// Checked after opening, so that the pidfd cannot be on a successor.
	info, err := Stat(id.PID)
	if err == nil && (info.ID != id || info.Zombie) {
		err = ErrGone
	}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "pidfd"), nil
}

// Signal sends sig to the process. One that has ended is no error.
func (id ID) Signal(sig syscall.Signal) error {
	return id.ifRunning(func(pidfd *os.File) error {
		if err := unix.PidfdSendSignal(int(pidfd.Fd()), sig, nil, 0); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	})
}

// Wait returns nil once the process has ended, without occupying a thread or reaping it.
func (id ID) Wait(ctx context.Context) error {
	return id.ifRunning(func(pidfd *os.File) error {
		conn, err := pidfd.SyscallConn()
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, func() { _ = pidfd.SetReadDeadline(time.Now()) })()
		if err := conn.Read(readable); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		return ctx.Err()
	})
}

func (id ID) ifRunning(use func(pidfd *os.File) error) error {
	pidfd, err := id.Open()
	if errors.Is(err, ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	defer pidfd.Close()
	return use(pidfd)
}

func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
