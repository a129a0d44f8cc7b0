package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/report"
)

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func count(n int, one, many string) string { return fmt.Sprint(n, " ", either(n == 1, one, many)) }

// dash stands for an empty cell.
func dash(cell string) string {
	if cell == "" || cell == "0" {
		return "-"
	}
	return cell
}

// remedy words an obstacle's way out, on lines that follow another.
func remedy(advice, command string) (text string) {
	if advice != "" {
		text += "\n  What to do: " + advice
	}
	if command != "" {
		text += "\n  Command:    " + command
	}
	return text
}

func stateWords(s report.ServiceState) string {
	if s == report.Maintenance {
		return "left alone"
	}
	return string(s)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
