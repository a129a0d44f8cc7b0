package ledger

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// opTypes gives each op the name that it has in stored logs and on the wire.
var opTypes = map[string]Op{
	"accuse": Accuse{}, "retract": Retract{}, "expel": Expel{},
	"join": Join{}, "probed": Probed{}, "armed": Armed{}, "leave": Leave{}, "note": Note{},
	"admit": Admit{}, "dismiss": Dismiss{}, "record": Record{}, "upgrade": Upgrade{},
	"confirm": Confirm{}, "end-turn": EndTurn{}, "end-stray": EndStray{}, "checked": Checked{}, "forget-fence": ForgetFence{},
	"claim": Claim{}, "started": Started{}, "release": Release{}, "withdraw": Withdraw{},
	"steady": Steady{}, "forget-failure": ForgetFailure{}, "forget-failover": ForgetFailover{},
	"sync": Sync{}, "copied": Copied{},
	"configure": Configure{}, "move": Move{}, "run": Run{}, "maintain": Maintain{}, "drain": Drain{},
	"clear": Clear{}, "promote": Promote{}, "fence": Fence{}, "attest": Attest{}, "readmit": Readmit{},
}

var opNames = func() map[reflect.Type]string {
	names := map[reflect.Type]string{}
	for name, op := range opTypes {
		names[reflect.TypeOf(op)] = name
	}
	return names
}()

var (
	encoder = must(cbor.CoreDetEncOptions().EncMode())
	// Devices and programs say what they like, and their words are recorded.
	decoder = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1 << 20}.DecMode())
)

// must is for calls that fail only on a programming error.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode(v any) []byte { return must(encoder.Marshal(v)) }

type wireCommand struct {
	_     struct{} `cbor:",toarray"`
	ID    uint64
	By    ID
	Time  int64
	Order uint64
	Needs int
	Ops   []wireOp
}

type wireOp struct {
	_    struct{} `cbor:",toarray"`
	Name string
	Body cbor.RawMessage
}

// Encode returns the command as it is logged.
func (c Command) Encode() []byte {
	w := wireCommand{ID: c.ID, By: c.By, Time: c.Time, Order: c.Order, Needs: c.Needs}
	for _, op := range c.Ops {
		w.Ops = append(w.Ops, wireOp{Name: opNames[reflect.TypeOf(op)], Body: encode(op)})
	}
	return encode(w)
}

// DecodeCommand reads a logged command. One that needs a newer version comes
// back without its ops, for Apply to reject.
func DecodeCommand(data []byte) (Command, error) {
	var w wireCommand
	if err := decoder.Unmarshal(data, &w); err != nil {
		return Command{}, fmt.Errorf("read command: %w", err)
	}
	c := Command{ID: w.ID, By: w.By, Time: w.Time, Order: w.Order, Needs: w.Needs}
	if c.Needs > Version {
		return c, nil
	}
	for _, o := range w.Ops {
		zero, ok := opTypes[o.Name]
		if !ok {
			return Command{}, fmt.Errorf("read command: unknown operation %q", o.Name)
		}
		op := reflect.New(reflect.TypeOf(zero))
		if err := decoder.Unmarshal(o.Body, op.Interface()); err != nil {
			return Command{}, fmt.Errorf("read operation %q: %w", o.Name, err)
		}
		c.Ops = append(c.Ops, op.Elem().Interface().(Op))
	}
	return c, nil
}

// Encode returns the state as a snapshot. Equal states give equal bytes.
func (s *State) Encode() []byte { return encode(s) }

// Decode reads a snapshot.
func Decode(data []byte) (*State, error) {
	s := new(State)
	err := decoder.Unmarshal(data, s)
	if err != nil {
		return nil, fmt.Errorf("read ledger: %w", err)
	}
	if len(s.Members) == 0 || slices.Contains(s.Members, nil) || slices.Contains(s.Services, nil) {
		return nil, errors.New("read ledger: members or services are missing")
	}
	if s.Config, err = s.Sealed.Open(); err != nil {
		return nil, err
	}
	return s, nil
}
