package cli

import (
	"io"
	"regexp"
	"strings"
	"testing"
)

func FuzzOnlyAFirstLineOfYesConfirms(f *testing.F) {
	for _, seed := range []string{"y", " YES \r\n", "", "\nyes", "no\ny", "yesterday"} {
		f.Add(seed)
	}
	yes := regexp.MustCompile(`^[yY]([eE][sS])?$`)
	f.Fuzz(func(t *testing.T, typed string) {
		line, _, _ := strings.Cut(typed[:min(len(typed), maxAnswer)], "\n")
		err := (&app{in: strings.NewReader(typed), errOut: io.Discard}).confirm(t.Context(), "Sure?")
		if (err == nil) != yes.MatchString(strings.TrimSpace(line)) {
			t.Errorf("%q: %v", typed, err)
		}
	})
}
