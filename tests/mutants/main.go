// Command mutants shows that the tests can fail. It removes each safety rule in
// mutants.toml by a build overlay, and prints the test that notices. Run it from
// the root of the checkout, optionally with a pattern that chooses rules.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
)

func main() {
	flag.Parse()
	if err := run(flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(pattern string) error {
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	all, err := load()
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(m mutant) bool { return !chosen.MatchString(m.Rule) })
	if len(all) == 0 {
		return fmt.Errorf("no rule matches %q", pattern)
	}

	fmt.Println("| Rule removed | Caught in | By |\n|---|---|---|")
	sound := map[string]bool{}
	survivors := 0
	for _, m := range all {
		pkg, test, err := m.hunt()
		if err != nil {
			return fmt.Errorf("%s: %w", m.Rule, err)
		}
		if test == "" {
			survivors++
			test = "NOTHING"
		} else if !sound[pkg] {
			// A test that fails anyway has caught nothing.
			if failed, err := firstFailure(pkg); err != nil || failed != "" {
				return errors.Join(fmt.Errorf("%s fails without any mutant: %s", pkg, failed), err)
			}
			sound[pkg] = true
		}
		fmt.Printf("| %s | %s | %s |\n", m.Rule, pkg, test)
	}
	fmt.Printf("\n%d of %d caught\n", len(all)-survivors, len(all))
	if survivors > 0 {
		return errors.New("some rules have no test")
	}
	return nil
}
