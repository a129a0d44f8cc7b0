package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// makeOrdinary takes from a new process the advantages that the daemon has with
// the scheduler and the OOM killer. Giving them up needs no privilege.
func makeOrdinary(pid int) error {
	dir := "/proc/" + strconv.Itoa(pid)
	score, err := os.ReadFile(dir + "/oom_score_adj")
	if err == nil && bytes.HasPrefix(score, []byte("-")) {
		err = os.WriteFile(dir+"/oom_score_adj", []byte("0"), 0)
	}
	if err != nil {
		return fmt.Errorf("reset the OOM score: %w", err)
	}
	// Priority belongs to threads, and a new one takes its creator's, so look
	// again until a pass has changed nothing.
	for changed := true; changed; {
		changed = false
		threads, err := os.ReadDir(dir + "/task")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, thread := range threads {
			tid, _ := strconv.Atoi(thread.Name())
			attr, err := unix.SchedGetAttr(tid, 0)
			if err == nil && (attr.Policy == unix.SCHED_FIFO || attr.Policy == unix.SCHED_RR || attr.Nice < 0) {
				changed = true
				err = unix.SchedSetAttr(tid, &unix.SchedAttr{Policy: unix.SCHED_NORMAL, Flags: attr.Flags & unix.SCHED_FLAG_RESET_ON_FORK}, 0)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("reset the priority: %w", err)
			}
		}
	}
	return nil
}
