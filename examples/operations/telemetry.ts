// The same module with telemetry: pagesync run examples/operations/telemetry.ts --otel
// The exporters print to the console. Put your collector's in their place.
import { metrics, trace } from '@opentelemetry/api';
import { ConsoleMetricExporter, MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, BatchSpanProcessor, ConsoleSpanExporter } from '@opentelemetry/sdk-trace-base';

export { fix, options, pipeline, sink } from './taps.js';

const tracing = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new ConsoleSpanExporter())] });
const metering = new MeterProvider({
  readers: [new PeriodicExportingMetricReader({ exporter: new ConsoleMetricExporter() })],
});

trace.setGlobalTracerProvider(tracing);
metrics.setGlobalMeterProvider(metering);
export const close = () => Promise.all([tracing.shutdown(), metering.shutdown()]);
