package postgres

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const maxLogSize = 32 << 20

func (d *driver) logPath() string { return filepath.Join(d.host.StateDir, "postgres.log") }

// openLog opens the file that takes the server's standard error.
func (d *driver) openLog() (*os.File, error) {
	if err := os.MkdirAll(d.host.StateDir, 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(d.logPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		d.logStart, _ = log.Seek(0, io.SeekEnd)
	}
	return log, err
}

// rotateLog keeps one earlier generation. It copies, since the server holds the
// file open.
func (d *driver) rotateLog() error {
	if info, err := os.Stat(d.logPath()); err != nil || info.Size() < maxLogSize {
		return ignoreMissing(err)
	}
	log, err := os.Open(d.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	old, err := os.OpenFile(d.logPath()+".1", os.O_WRONLY|os.O_TRUNC|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(old, log)
	d.logStart = 0
	return errors.Join(err, old.Close(), os.Truncate(d.logPath(), 0))
}

var complaint = regexp.MustCompile(`(?m)(FATAL|PANIC|DETAIL|HINT): .*$|^(postgres|sh): .*$|(could not|invalid value|syntax error|unrecognized) .*$`)

// lastWords returns the latest complaints in the server's log.
func (d *driver) lastWords() string {
	const tailSize, most = 4096, 4
	log, err := os.Open(d.logPath())
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(d.logStart, size-tailSize), tailSize))
	lines := complaint.FindAllString(string(tail), -1)
	return cmp.Or(strings.Join(lines[max(0, len(lines)-most):], "; "), "it gave no reason")
}
