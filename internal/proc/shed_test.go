package proc_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/proc"
)

func TestShedCodeUnmapsPages(t *testing.T) {
	mappedKiB := func() (total int) {
		smaps, err := os.ReadFile("/proc/self/smaps")
		if err != nil {
			t.Fatal(err)
		}
		var code bool
		for line := range strings.Lines(string(smaps)) {
			var size int
			if fields := strings.Fields(line); !strings.HasSuffix(fields[0], ":") {
				code = fields[1] == "r-xp"
			} else if _, err := fmt.Sscanf(line, "Rss: %d", &size); err == nil && code {
				total += size
			}
		}
		return total
	}
	before := mappedKiB()
	proc.ShedCode()
	if after := mappedKiB(); after >= before {
		t.Errorf("%d KiB of code were mapped, and %d KiB still are", before, after)
	}
}
