package proc

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ShedCode unmaps the pages of this program's file that it has used so far. Most
// were needed once, to initialise libraries; the rest come back as they are used.
// It must precede any locking of memory.
func ShedCode() {
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it the pages just stay
	var from, to uintptr
	var readOnlyFile bool
	for line := range strings.Lines(string(smaps)) {
		switch f := strings.Fields(line); {
		case len(f) >= 5 && !strings.HasSuffix(f[0], ":"):
			_, err := fmt.Sscanf(f[0], "%x-%x", &from, &to)
			readOnlyFile = err == nil && (f[1] == "r-xp" || f[1] == "r--p") && f[4] != "0"
		// A page that differs from the file, as after relocation, would lose its contents.
		case readOnlyFile && len(f) > 1 && f[0] == "Anonymous:" && f[1] == "0":
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
		}
	}
}
