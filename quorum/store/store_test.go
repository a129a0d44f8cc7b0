package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/picket-ha/picket/quorum/lease"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t testing.TB, dir string) (*Store, Saved) {
	t.Helper()
	s, saved, err := Open(dir, "a")
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s, saved
}

func entriesOf(first, last, term uint64) []*pb.Entry {
	var list []*pb.Entry
	for i := first; i <= last; i++ {
		list = append(list, &pb.Entry{Index: &i, Term: &term, Data: fmt.Appendf(nil, "entry %d%100s", i, "")})
	}
	return list
}

func snapshotAt(index uint64) *pb.Snapshot {
	return &pb.Snapshot{Data: []byte("the snapshot"), Metadata: &pb.SnapshotMetadata{Index: &index}}
}

// summary tells apart any two states that differ.
func summary(s Saved) string {
	return fmt.Sprintln(s.Name, s.ID, s.Retired, s.Marks, s.Snapshot.GetMetadata().GetIndex(), string(s.Snapshot.GetData()), s.HardState, s.Entries)
}

// filled returns a closed state directory with one of everything, and its file.
func filled(t testing.TB) (dir string, file []byte) {
	dir = t.TempDir()
	s, _ := openIn(t, dir)
	check(t, s.Write(Write{
		Marks:    &lease.Marks{Accused: map[string]uint64{"the accused": 3}, Longest: time.Second},
		Snapshot: snapshotAt(4), HardState: &pb.HardState{Term: new(uint64(2))}, Entries: entriesOf(5, 7, 2),
	}))
	check(t, s.Close())
	return dir, contentOf(t, dir)
}

func contentOf(t testing.TB, dir string) []byte {
	file, err := os.ReadFile(filepath.Join(dir, FileName))
	check(t, err)
	return file
}

func overwrite(t testing.TB, dir string, file []byte) {
	check(t, os.WriteFile(filepath.Join(dir, FileName), file, 0o600))
}

func tamper(t *testing.T, dir string, edit func(*bolt.Tx) error) {
	db, err := open(filepath.Join(dir, FileName), false)
	check(t, err)
	check(t, errors.Join(db.Update(edit), db.Close()))
}

func wantRefusedUntouched(t *testing.T, dir, saying string) {
	t.Helper()
	before := contentOf(t, dir)
	if _, _, err := Open(dir, "a"); err == nil || !strings.Contains(err.Error(), saying) {
		t.Fatalf("Open: %v, which does not say %q", err, saying)
	}
	if !bytes.Equal(before, contentOf(t, dir)) {
		t.Error("the file was changed")
	}
}

func TestEachStateDirectoryHasALastingIdentityOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	s, first := openIn(t, dir)
	check(t, s.Close())
	_, again := openIn(t, dir)
	_, other := openIn(t, t.TempDir())
	if first.ID == 0 || again.ID != first.ID || other.ID == first.ID {
		t.Errorf("identity %d, then %d, and elsewhere %d", first.ID, again.ID, other.ID)
	}
}

func TestAnotherMembersStateIsRefused(t *testing.T) {
	dir, _ := filled(t)
	if _, _, err := Open(dir, "b"); err == nil || !strings.Contains(err.Error(), "the state of a") {
		t.Error(err)
	}
}

func TestStateInUseIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	openIn(t, dir)
	if _, _, err := Open(dir, "a"); !errors.Is(err, ErrInUse) {
		t.Error(err)
	}
}

func TestNewEntriesReplaceTheOldFromTheirIndexOn(t *testing.T) {
	dir, _ := filled(t)
	s, _ := openIn(t, dir)
	check(t, errors.Join(s.Write(Write{Entries: entriesOf(6, 6, 3)}), s.Close()))
	if _, saved := openIn(t, dir); len(saved.Entries) != 2 || saved.Entries[1].GetTerm() != 3 {
		t.Errorf("the log is %v", saved.Entries)
	}
}

// The simulator keeps its disks with Saved.With, so the two must agree.
func TestFileAgreesWithItsModelAfterRandomWrites(t *testing.T) {
	rng, dir := rand.New(rand.NewPCG(1, 0)), t.TempDir()
	s, want := openIn(t, dir)
	for round := range uint64(25) {
		var batch []Write
		for range 8 {
			covered := want.Snapshot.GetMetadata().GetIndex()
			at := covered + rng.Uint64N(uint64(len(want.Entries)+1))
			appended := Write{Entries: entriesOf(at+1, at+1+rng.Uint64N(6), round), HardState: &pb.HardState{Term: &round}}
			w := []Write{
				appended, appended, appended,
				{Snapshot: snapshotAt(max(at, 1))},
				{Snapshot: snapshotAt(at + 1), Replace: true},
				{Snapshot: snapshotAt(at + 9), Replace: true, Entries: entriesOf(at+10, at+11, round)},
				{Marks: &lease.Marks{Accused: map[string]uint64{"b": round}}, Retired: fmt.Sprint(round)},
			}[rng.IntN(7)]
			batch, want = append(batch, w), want.With(w)
		}
		check(t, errors.Join(s.Write(batch...), s.Close()))
		var got Saved
		if s, got = openIn(t, dir); summary(got) != summary(want) {
			t.Fatalf("round %d: the file has\n%sand the model\n%s", round, summary(got), summary(want))
		}
	}
}

func TestCompactionKeepsTheFileFlat(t *testing.T) {
	dir := t.TempDir()
	s, _ := openIn(t, dir)
	var early int
	for round := range uint64(30) {
		check(t, s.Write(Write{Entries: entriesOf(500*round+1, 500*round+500, 1)}))
		check(t, s.Write(Write{Snapshot: snapshotAt(500*round + 490)}))
		if round == 3 {
			early = len(contentOf(t, dir))
		}
	}
	if late := len(contentOf(t, dir)); late > early {
		t.Errorf("the file grew from %d to %d bytes", early, late)
	}
}

func TestRecordThatFailsItsChecksumIsRefused(t *testing.T) {
	for _, text := range []string{"the accused", "the snapshot", "entry 6"} {
		dir, file := filled(t)
		overwrite(t, dir, bytes.ReplaceAll(file, []byte(text), bytes.ToUpper([]byte(text))))
		wantRefusedUntouched(t, dir, "fails its checksum")
	}
}

func TestMissingRecordIsRefused(t *testing.T) {
	for _, lost := range []struct{ bucket, key []byte }{
		{metaBucket, keyMarks}, {metaBucket, keyHard}, {metaBucket, keyID}, {snapshotBucket, keySnapshot},
		{logBucket, entryKey(5)}, {logBucket, entryKey(6)}, {logBucket, entryKey(7)},
	} {
		dir, _ := filled(t)
		tamper(t, dir, func(tx *bolt.Tx) error { return tx.Bucket(lost.bucket).Delete(lost.key) })
		wantRefusedUntouched(t, dir, "is damaged")
	}
}

func TestTruncatedFileIsRefusedUnlessNothingIsLost(t *testing.T) {
	dir, file := filled(t)
	whole, err := Read(dir)
	check(t, err)
	for size := 0; size < len(file); size += 512 {
		overwrite(t, dir, file[:size])
		if saved, err := Read(dir); err != nil {
			wantRefusedUntouched(t, dir, "is damaged")
		} else if summary(saved) != summary(whole) {
			t.Errorf("cut to %d bytes, it reads as %s", size, summary(saved))
		}
	}
}

func TestNewerFormatIsRefusedAndNotCalledDamage(t *testing.T) {
	dir, _ := filled(t)
	tamper(t, dir, func(tx *bolt.Tx) error {
		return errors.Join(put(tx.Bucket(metaBucket), keyFormat, Format+1), tx.DeleteBucket(logBucket))
	})
	wantRefusedUntouched(t, dir, "install the newer Picket again")
	if _, err := Read(dir); strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

// The first two pages are left alone: bbolt takes damage to the newer of them for
// a write that a crash cut short, and goes back to the one before.
func FuzzDamagedFileIsRefusedOrReadWhole(f *testing.F) {
	dir, file := filled(f)
	whole, err := Read(dir)
	check(f, err)
	headers := 2 * os.Getpagesize()
	for offset := 0; offset < len(file)-headers; offset += os.Getpagesize() {
		f.Add(uint(offset), []byte{0xff})
		f.Add(uint(offset+8), []byte{0xff, 0xff, 0xff})
		f.Add(uint(offset+20), []byte{0, 0, 0, 0x7f})
		f.Add(uint(offset+11), []byte{2})    // the count of records
		f.Add(uint(offset+14), []byte{0xff}) // the length of the page
		f.Add(uint(offset+93), []byte{0x60}) // the length of a key
	}
	f.Fuzz(func(t *testing.T, offset uint, junk []byte) {
		damaged := bytes.Clone(file)
		copy(damaged[headers+int(offset%uint(len(file)-headers)):], junk)
		overwrite(t, dir, damaged)
		s, saved, err := Open(dir, "a")
		if err != nil {
			return
		}
		defer s.Close()
		if summary(saved) != summary(whole) {
			t.Errorf("it reads as %s", summary(saved))
		}
	})
}
