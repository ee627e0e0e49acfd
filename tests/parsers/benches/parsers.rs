//! Each parser's time at the usual size, and at ten times that.

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use parsers::PARSERS;

fn growth(criterion: &mut Criterion) {
    for parser in PARSERS {
        let mut group = criterion.benchmark_group(format!("parsers/{}", parser.name));
        group.warm_up_time(std::time::Duration::from_millis(200));
        group.measurement_time(std::time::Duration::from_secs(1)).sample_size(10);
        for count in [parser.usual, 10 * parser.usual] {
            let samples = (parser.samples)(count);
            group.bench_function(BenchmarkId::from_parameter(count), |bench| {
                bench.iter(|| samples.iter().try_for_each(|sample| (parser.read)(sample)).unwrap())
            });
        }
    }
}

criterion_group!(benches, growth);
criterion_main!(benches);
