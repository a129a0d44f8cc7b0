package proc

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Account is a user to run programs as. The zero value is the daemon's own.
type Account struct {
	Name, Home string
	UID, GID   int
	Credential *syscall.Credential // nil if the daemon already runs as this user
}

// LookupAccount finds a user by name or number. The empty name gives the zero Account.
func LookupAccount(name string) (Account, error) {
	if name == "" {
		return Account{}, nil
	}
	lookup := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookup = user.LookupId
	}
	u, err := lookup(name)
	if err != nil {
		return Account{}, err
	}
	groups, err := u.GroupIds()
	if err != nil {
		return Account{}, fmt.Errorf("groups of user %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("user %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	account := Account{Name: u.Username, Home: u.HomeDir, UID: int(ids[0]), GID: int(ids[1])}
	if account.UID != os.Geteuid() {
		account.Credential = &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}
	}
	return account, nil
}

// Environment returns what every program run as this user starts with.
func (a Account) Environment() []string {
	env := []string{"PATH=" + cmp.Or(os.Getenv("PATH"), DefaultPath)}
	if a.Name != "" {
		env = append(env, "HOME="+a.Home, "USER="+a.Name, "LOGNAME="+a.Name)
	}
	return env
}
