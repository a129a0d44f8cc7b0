package param

import (
	"encoding/json"
	"fmt"
	"time"
)

// tagged is a value in JSON, under the name of its type. One field is set.
type tagged struct {
	String   *string            `json:"string,omitempty"`
	Int      *int64             `json:"int,omitempty"`
	Bool     *bool              `json:"bool,omitempty"`
	Duration *time.Duration     `json:"nanoseconds,omitempty"`
	List     *[]string          `json:"list,omitempty"`
	Table    *map[string]string `json:"table,omitempty"`
}

// MarshalJSON writes each value with its type. Equal Values give equal bytes.
func (v Values) MarshalJSON() ([]byte, error) {
	if v == nil {
		return []byte("null"), nil
	}
	all := make(map[string]tagged, len(v))
	for name, value := range v {
		var t tagged
		switch value := value.(type) {
		case string:
			t.String = &value
		case int64:
			t.Int = &value
		case bool:
			t.Bool = &value
		case time.Duration:
			t.Duration = &value
		case []string:
			if value == nil {
				value = []string{}
			}
			t.List = &value
		case map[string]string:
			if value == nil {
				value = map[string]string{}
			}
			t.Table = &value
		default:
			return nil, fmt.Errorf("parameter %s holds a %T, which is no parameter type", name, value)
		}
		all[name] = t
	}
	return json.Marshal(all)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Values) UnmarshalJSON(data []byte) error {
	var all map[string]tagged
	if err := json.Unmarshal(data, &all); err != nil || all == nil {
		return err
	}
	values := make(Values, len(all))
	for name, t := range all {
		switch {
		case t.String != nil:
			values[name] = *t.String
		case t.Int != nil:
			values[name] = *t.Int
		case t.Bool != nil:
			values[name] = *t.Bool
		case t.Duration != nil:
			values[name] = *t.Duration
		case t.List != nil:
			values[name] = *t.List
		case t.Table != nil:
			values[name] = *t.Table
		default:
			return fmt.Errorf("parameter %s has no value of a known type", name)
		}
	}
	*v = values
	return nil
}
