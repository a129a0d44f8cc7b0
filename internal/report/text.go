package report

import (
	"fmt"
	"strings"
	"unicode"
)

// Text makes one printable line of what a device or a program said. Line ends
// become spaces, and whatever could steer a terminal becomes U+FFFD.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// List joins names for a sentence, and leaves out the end of a long list.
func List(names []string) string {
	const most = 6
	switch n := len(names); {
	case n > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), n-most+1)
	case n > 1:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
	return strings.Join(names, "")
}

func texts(lines []string) []string {
	clean := make([]string, len(lines))
	for i, line := range lines {
		clean[i] = Text(line)
	}
	return clean
}
