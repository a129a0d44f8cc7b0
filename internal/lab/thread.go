package lab

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// onSpareThread runs f on a thread that is destroyed afterwards, so that f may
// move it into other namespaces.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot be destroyed, and /proc/self follows it.
			// While it is held here, the next attempt lands elsewhere.
			defer runtime.UnlockOSThread()
			result <- onSpareThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}
