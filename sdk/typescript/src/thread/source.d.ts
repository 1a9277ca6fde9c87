/** The code of main.ts and all that it imports, as text. build.js writes it. A bundler would leave a file behind, and may rewrite a function. */
export declare const source: string;
