//! Makes a finished Parquet file readable by Hive.
//!
//! The library declares its floats to be in IEEE 754's total order, and has no option not to. Hive does not know that
//! order, and then takes the column for another than the one that it asked for, and fails. The statistics that were
//! written hold under the order that it knows as well.

use std::fs::File;
use std::io;

use ferry_platform::disk::FileExt;

/// The footer's last field lists each column's order as three bytes of Thrift, of which the first tells which.
const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
const TYPE_DEFINED_ORDER: [u8; 3] = [0x1c, 0, 0];
/// The footer's end, its length and the magic number.
const TRAILER_BYTES: usize = 9;

pub(super) fn use_type_defined_order(file: &File, columns: usize) -> io::Result<()> {
    let mut orders = vec![[0; 3]; columns];
    let start = file.metadata()?.len().saturating_sub((3 * columns + TRAILER_BYTES) as u64);
    file.read_exact_at(orders.as_flattened_mut(), start)?;
    orders.iter_mut().filter(|order| **order == TOTAL_ORDER).for_each(|order| *order = TYPE_DEFINED_ORDER);
    file.write_all_at(orders.as_flattened(), start)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Float32Array, Float64Array, Int32Array, RecordBatch};
    use parquet::arrow::ArrowWriter;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
    use parquet::basic::ColumnOrder;

    use super::*;

    #[test]
    fn every_order_is_the_types_own_and_the_values_are_untouched() {
        let columns: [(_, ArrayRef); 3] = [
            ("a", Arc::new(Float32Array::from(vec![-0.0]))),
            ("b", Arc::new(Int32Array::from(vec![0x2c]))),
            ("c", Arc::new(Float64Array::from(vec![1.5]))),
        ];
        let (batch, file) = (RecordBatch::try_from_iter(columns).unwrap(), tempfile::tempfile().unwrap());
        let mut writer = ArrowWriter::try_new(&file, batch.schema(), None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
        use_type_defined_order(&file, 3).unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let orders = reader.metadata().file_metadata().column_orders().unwrap();
        assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))), "{orders:?}");
        assert_eq!(reader.build().unwrap().next().unwrap().unwrap(), batch);
    }
}
