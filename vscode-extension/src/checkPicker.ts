/** Chooses the checks of a session that has no launch.json. */

import * as vscode from "vscode";

interface Manifest {
  contributes: {
    configuration: {
      properties: {
        "gpu-dap.launchDefaults": { properties: { check: { items: { enum: string[]; enumDescriptions: string[] } } } };
      };
    };
  };
}

/** The names are the adapter's, which the build has put into the manifest. */
export async function pickChecks(manifest: unknown, chosen: string[]): Promise<string[]> {
  const { items } = (manifest as Manifest).contributes.configuration.properties["gpu-dap.launchDefaults"].properties
    .check;
  const choices = items.enum.map((label, index) => ({
    label,
    description: items.enumDescriptions[index] ?? "",
    picked: chosen.includes(label),
  }));
  const options = { title: "Checks to run", canPickMany: true, ignoreFocusOut: true } as const;
  return (await vscode.window.showQuickPick(choices, options))?.map(({ label }) => label) ?? chosen;
}
