package param

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// DidYouMean returns `did you mean "x"?` for the candidate that word is most
// likely a misspelling of, or "" if none is close.
func DidYouMean(word string, candidates []string) string {
	word = strings.ToLower(word)
	allowed := min(1+len(word)/4, 3)
	best := ""
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap > allowed || -gap > allowed {
			continue
		}
		// A word that shares nothing with the candidate is no misspelling of it.
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance <= allowed && distance < len(word) {
			best, allowed = candidate, distance-1
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("did you mean %q?", best)
}
