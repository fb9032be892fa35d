import { type Check, seen } from './check.js';

export const duplicateItem: Check = {
  invariant: 'INV-ITEM-001',
  code: 'DUPLICATE_ITEM_ACROSS_PAGES',
  severity: 'WARNING',
  blind: {
    code: 'ITEM_IDENTITY_NOT_OBSERVABLE',
    message: (count) => `${count} item(s) show no id, so a duplicate among them would go unseen. Set --id.`,
  },
  run({ overlaps }, { census, report, unseen }) {
    if (overlaps) return;
    unseen(census.unidentified);
    for (const { first, step, index } of census.recurrences) {
      report('PROVEN', () => ({
        message: `An item of page ${first.step.page} is on page ${step.page} too. If the list shifted, others may have been skipped.`,
        steps: [first.step, step],
        evidence: [first, { step, index }].map((at) =>
          seen(at.step, `items[${at.index}].id`, at.step.ids.values()[at.index]),
        ),
      }));
    }
  },
};
