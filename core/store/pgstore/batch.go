package pgstore

import (
	"context"
	"encoding/binary"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A batch is the statements of one round trip. None is prepared, so a batch needs nothing of the session
// that a pooler gives it. A pgx.Batch would then send its values as text, which costs both ends more.
type batch struct {
	tables  tables
	wire    pgconn.Batch
	readers []reader // for each statement
}

// A reader takes in one row of a result, and must not keep its columns.
type reader func(columns [][]byte)

var allBinary = []int16{pgtype.BinaryFormatCode}

// exec queues a statement, in which [tables.expand] puts the names.
func (b *batch) exec(sql string, params ...param) { b.query(sql, nil, params...) }

// query is exec for a statement whose rows are wanted.
func (b *batch) query(sql string, read reader, params ...param) {
	values, types := make([][]byte, len(params)), make([]uint32, len(params))
	for i, p := range params {
		values[i], types[i] = p.value, p.oid
	}
	b.wire.ExecParams(b.tables.expand(sql), values, types, allBinary, allBinary)
	b.readers = append(b.readers, read)
}

// send makes the round trip, and returns how many statements are known to have succeeded. It closes the connection
// after an error that is not the server's: before 5.7.3, pgx leaves it open after a failed write, and panics at its next use.
func (b *batch) send(ctx context.Context, conn *pgconn.PgConn) (succeeded int, _ error) {
	results := conn.ExecBatch(ctx, &b.wire)
	for ; results.NextResult(); succeeded++ {
		rows := results.ResultReader()
		for read := b.readers[succeeded]; read != nil && rows.NextRow(); {
			read(rows.Values())
		}
		if _, err := rows.Close(); err != nil {
			break
		}
	}
	err := results.Close()
	if err != nil && codeOf(err) == "" {
		_ = conn.Close(ctx)
	}
	return succeeded, err
}

// A param is a statement's parameter, in PostgreSQL's binary format.
type param struct {
	oid   uint32
	value []byte // nil would be NULL
}

func text(s string) param { return param{pgtype.TextOID, []byte(s)} }

func bytea[T string | []byte](b T) param { return param{pgtype.ByteaOID, append([]byte{}, b...)} }

func bigint(n int64) param {
	return param{pgtype.Int8OID, binary.BigEndian.AppendUint64(nil, uint64(n))}
}

func boolean(b bool) param {
	if b {
		return param{pgtype.BoolOID, []byte{1}}
	}
	return param{pgtype.BoolOID, []byte{0}}
}

func textArray(elements []string) param { return array(pgtype.TextArrayOID, pgtype.TextOID, elements) }

func byteaArray(elements [][]byte) param {
	return array(pgtype.ByteaArrayOID, pgtype.ByteaOID, elements)
}

func bigintArray(numbers []int64) param {
	b := arrayHead(pgtype.Int8OID, len(numbers), 8*len(numbers))
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, 8), uint64(n))
	}
	return param{pgtype.Int8ArrayOID, b}
}

func array[T string | []byte](oid, elementOID uint32, elements []T) param {
	size := 0
	for _, e := range elements {
		size += len(e)
	}
	b := arrayHead(elementOID, len(elements), size)
	for _, e := range elements {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(e))), e...)
	}
	return param{oid, b}
}

// arrayHead starts an array of n elements, with room for them if they have size bytes in all.
func arrayHead(elementOID uint32, n, size int) []byte {
	const dimensions, hasNulls, firstIndex = 1, 0, 1
	head := [...]uint32{dimensions, hasNulls, elementOID, uint32(n), firstIndex}
	b := make([]byte, 0, 4*(len(head)+n)+size)
	for _, field := range head {
		b = binary.BigEndian.AppendUint32(b, field)
	}
	return b
}

// number reads a column that is a bigint, a boolean, or an integer that is not negative.
func number(column []byte) (n int64) {
	for _, b := range column {
		n = n<<8 | int64(b)
	}
	return n
}
