//go:build newest

package pgstore_test

import "flag"

// The run with the oldest pgx plays all of the model's scenarios. Further ones would send a newer pgx the same statements.
func init() {
	if err := flag.Set("model.seeds", "5"); err != nil {
		panic(err)
	}
}
