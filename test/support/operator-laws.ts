import { EMPTY, NEVER, type OperatorFunction, firstValueFrom, lastValueFrom, pipe, throwError, toArray } from 'rxjs';
import { type Page, type Pipeline, cursorPaginate, readPages } from 'rx-pagesync';
import { expect, test, vi } from 'vitest';
import { pagesApi, row } from './lists.js';

/** What every operator on pages must do, whatever else it does. */
export function operatorLaws(operator: () => OperatorFunction<Page<any>, Page<any>>) {
  test('completes on an empty input', async () => {
    expect(await lastValueFrom(EMPTY.pipe(operator(), toArray()))).toEqual([]);
  });

  test('stays silent on an input that never emits', () => {
    const observer = { next: vi.fn(), error: vi.fn(), complete: vi.fn() };
    const subscription = NEVER.pipe(operator()).subscribe(observer);
    expect([subscription.closed, ...Object.values(observer).map((call) => call.mock.calls.length)]).toEqual([
      false,
      0,
      0,
      0,
    ]);
    subscription.unsubscribe();
  });

  test('passes an error on as it is', async () => {
    const error = new Error('upstream');
    await expect(lastValueFrom(throwError(() => error).pipe(operator()))).rejects.toBe(error);
  });

  test('requests nothing more after an early unsubscribe', async () => {
    const api = pagesApi([[row('a', 1)], [row('b', 2)]]);
    await firstValueFrom(readPages(pipe(cursorPaginate(api.source, { next: 'next' }), operator())));
    await new Promise(setImmediate);
    expect(api.requests).toHaveLength(1);
  });
}

/** What every paginator must do. `paginator` wraps a source of rows with `id` and `ts`. */
export function paginatorLaws(paginator: (source: any) => Pipeline<any>) {
  test('gives one last, empty page for an empty list', async () => {
    const pages = await lastValueFrom(readPages(paginator(async () => ({ records: [], body: {} }))).pipe(toArray()));
    expect(pages.map(({ records, last }) => ({ records, last }))).toEqual([{ records: [], last: true }]);
  });

  test('aborts a request that never answers when it is unsubscribed', async () => {
    const source = vi.fn((_request: any) => new Promise(() => {}));
    const subscription = readPages(paginator(source)).subscribe();
    await vi.waitFor(() => expect(source).toHaveBeenCalledOnce(), 30_000);
    const { signal } = source.mock.calls[0]![0];
    expect(signal.aborted).toBe(false);
    subscription.unsubscribe();
    expect(signal.aborted).toBe(true);
  });

  test("passes a source's error on as it is, thrown or rejected", async () => {
    const error = new Error('down');
    const throwing = () => {
      throw error;
    };
    await expect(lastValueFrom(readPages(paginator(throwing)))).rejects.toBe(error);
    await expect(lastValueFrom(readPages(paginator(() => Promise.reject(error))))).rejects.toBe(error);
  });

  test.each([undefined, {}, { records: null }, [row('a', 1)]])(
    'never takes %j for the end of the list',
    async (response) => {
      await expect(lastValueFrom(readPages(paginator(async () => response)))).rejects.toMatchObject({
        code: 'BAD_RESPONSE',
      });
    },
  );

  test('refuses a source that is not a function', () => {
    expect(() => paginator('https://api.example/?key=secret')).toThrow(
      /the source must be a function, but its type is string\.$/,
    );
  });
}
