package process

import "os"

const logLimit = 8 << 20

// logFile holds a program's output, with one older file beside it.
type logFile struct {
	path        string
	file        *os.File
	size, limit int64
}

func (l *logFile) open() error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	l.file.Close()
	l.file, l.size = file, 0
	if info, err := file.Stat(); err == nil {
		l.size = info.Size()
	}
	return nil
}

// Write never fails: on a full disk, losing output is better than losing the program.
func (l *logFile) Write(p []byte) (int, error) {
	if l.size >= l.limit {
		_ = os.Rename(l.path, l.path+".1")
		_ = l.open()
	}
	n, _ := l.file.Write(p)
	l.size += int64(n)
	return len(p), nil
}
