// What Dash and its libraries put on the window, for `tsc`.

interface Window {
  React: typeof import("react");
  ReactDOM: typeof import("react-dom");
  dash_clientside: {
    set_props(id: string | object, props: object): void;
  };
  dash_component_api: { getLayout(id: string): { props: Record<string, unknown> } | undefined };
  dash_ag_grid: { getApiAsync(id: object): Promise<import("ag-grid-community").GridApi> };
  startDash(hooks: object): void;
  dashAgGridFunctions: object;
  dashAgGridComponentFunctions: object;
  onnxstep: Record<string, import("react").FunctionComponent<any>>;
}
